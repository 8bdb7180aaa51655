"""What a preset asks for, given a caller's values."""

import os
import re
import time
from datetime import date
from pathlib import Path

import pytest

from hostd.errors import InvalidRequestError

ECHO = "kind: command, command: [echo]"


def test_numbers_and_booleans_in_yaml_reach_strict_fields(request_of):
    asked = request_of(f"{ECHO}, priority: 7, gpu: yes, slots: {{nvenc: 1}}, env: {{A: 1, B: off}}, name: 22:30")
    assert (asked.priority, asked.gpu, asked.slots, asked.name) == (7, True, {"nvenc": 1}, "22:30")
    assert (asked.env["A"], asked.env["B"]) == ("1", "off")


def test_parameters_fill_numeric_fields_and_whole_arguments(request_of):
    asked = request_of(
        "kind: command, command: [train, '{{n}}', '--rate={{ rate }}'], memory: '{{n}}GiB', priority: '{{n}}', "
        "gpu: '{{gpu}}', params: {n: {type: integer, minimum: 1, maximum: 10}, rate: number, gpu: boolean}",
        n=3,
        rate="-0.5",
        gpu=True,
    )
    assert (asked.command, asked.memory, asked.priority, asked.gpu) == (["train", "3", "--rate=-0.5"], 3 << 30, 3, True)


def test_a_commands_environment_adds_to_the_daemons(request_of):
    asked = request_of(f"{ECHO}, env: {{A: b}}, params: {{my_text: text}}", my_text="two\nlines")
    assert asked.env == {**os.environ, "A": "b", "HOSTD_PARAM_MY_TEXT": "two\nlines"}


def test_other_programs_braces_are_left_alone(request_of):
    asked = request_of(r"kind: command, command: [x, '{{.Name}}', '${HOME}', '\{{end}}', 'a-{{today}}']")
    assert asked.command[1:] == ["{{.Name}}", "${HOME}", "{{end}}", f"a-{date.today()}"]


def test_paths_start_in_the_configs_folder(request_of, tmp_path):
    assert request_of(ECHO).cwd == str(tmp_path)
    asked = request_of("kind: command, command: [~/bin/x, a~/b], cwd: work")
    assert asked.cwd == f"{tmp_path}/work"
    assert asked.command == [f"{Path.home()}/bin/x", "a~/b"]
    assert request_of(f"{ECHO}, cwd: '~'").cwd == str(Path.home())


def test_a_render_holds_a_spec_or_names_one(request_of, tmp_path):
    spec = "{output: a.mp4, audio: {tone: '{{hertz}}'}, scenes: [{color: red, caption: 'To {{who}}'}]}"
    (tmp_path / "specs").mkdir()
    (tmp_path / "specs/red.yaml").write_text(spec)
    params = "who: text, hertz: {type: number, default: 440}"
    held = request_of(f"kind: render, spec: {spec}, params: {{{params}}}", who="../{{hertz}}")
    named = request_of(
        f"kind: render, spec: 'specs/{{{{look}}}}.yaml', params: {{{params}, look: {{choices: [red]}}}}",
        who="../{{hertz}}",
        look="red",
    )
    assert held.spec == named.spec
    assert (held.spec.scenes[0].caption.text, held.spec.audio[0].tone) == ("To ../{{hertz}}", 440)
    assert (held.cwd, named.cwd) == (str(tmp_path), f"{tmp_path}/specs")


def test_a_stream_goes_to_one_of_the_owners_urls(request_of):
    text = "kind: stream, arguments: [-i, a.mp4, '{{to}}'], params: {to: {choices: {den: 'rtmp://127.0.0.1/key'}}}"
    assert request_of(text, to="den").arguments[-1] == "rtmp://127.0.0.1/key"
    with pytest.raises(InvalidRequestError, match=r"^params\.to: should be one of den$"):
        request_of(text, to="rtmp://127.0.0.1/key")


@pytest.mark.parametrize(
    ("parameter", "given", "written"),
    [
        ("integer", " 12 ", "12"),
        ("integer", 12.0, "12"),
        ("integer", 2**64 - 1, "18446744073709551615"),
        ("number", "-0", "0"),
        ("number", 2.50, "2.5"),
        ("boolean", "On", "true"),
        ("boolean", False, "false"),
        ("text", 5, "5"),
        ("{type: text, default: a}", "", ""),
        ("{type: text, default: a}", None, "a"),
        ("{choices: [720, 1080]}", 1080, "1080"),
    ],
)
def test_a_value_may_come_from_json_or_a_form(request_of, parameter, given, written):
    assert request_of(f"{ECHO}, params: {{v: {parameter}}}", v=given).env["HOSTD_PARAM_V"] == written


@pytest.mark.parametrize(
    ("parameter", "given", "message"),
    [
        ("integer", {}, "params.v: is required"),
        ("integer", {"v": 1, "vv": 1}, "params.vv: is not a parameter; did you mean 'v'?"),
        ("integer", {"v": "1; ls"}, "should be a whole number"),
        ("integer", {"v": 1.5}, "should be a whole number"),
        ("integer", {"v": True}, "should be a whole number"),
        ("integer", {"v": 10**400}, "should be at most"),
        ("{type: integer, minimum: 0}", {"v": -1}, "should be at least 0"),
        ("number", {"v": "nan"}, "should be a number"),
        ("boolean", {"v": "perhaps"}, "should be true or false"),
        ("text", {"v": ["a"]}, "should be one value"),
        ("text", {"v": " -rf"}, "may not begin with '-'"),
        ("text", {"v": "a\0b"}, "no control characters"),
        ("text", {"v": "\udc80"}, "no control characters"),
        ("text", {"v": "a" * 10_001}, "at most 10000 characters"),
    ],
)
def test_a_bad_value_is_refused(request_of, parameter, given, message):
    with pytest.raises(InvalidRequestError, match=re.escape(message)):
        request_of(f"{ECHO}, params: {{v: {parameter}}}", **given)


def test_the_examples_are_valid(load):
    root = Path(__file__).parents[2]
    in_the_manual = re.findall(r"```yaml\n(.*?)```", (root / "docs/presets.md").read_text(), re.DOTALL)
    configs = [load(text) for text in [(root / "examples/presets.yaml").read_text(), *in_the_manual]]
    assert {"title-card", "disk-report", "speak"} <= {name for config in configs for name in config.presets}


def test_a_deadline_counts_from_each_run(request_of):
    before = time.time()
    asked = request_of(f"{ECHO}, deadline: '{{{{hours}}}}h', estimate: 10m, params: {{hours: integer}}", hours=3)
    assert (before <= asked.deadline - 3 * 3600 <= time.time(), asked.estimate) == (True, 600)
