"""What is refused when the config is read."""

import re

import pytest

from hostd.errors import InvalidRequestError

ANYTHING = "could become a path, URL, filter or option"
SHELL = 'would become shell text; write "$HOSTD_PARAM_V" there'
ECHO = "kind: command, command: [echo]"
COUNT = "{type: integer, minimum: 0}"


def render(spec="output: a.mp4", scene="color: red"):
    return f"kind: render, spec: {{{spec}, scenes: [{{{scene}}}]}}"


@pytest.mark.parametrize(
    ("parameter", "job", "key", "why"),
    [
        ("text", "kind: command, command: [cat, '{{v}}']", "command.1", ANYTHING),
        ("text", "kind: command, command: [x, '--file={{v}}']", "command.1", ANYTHING),
        ("text", "kind: command, command: [sh, -c, 'echo {{v}}']", "command.2", SHELL),
        (COUNT, "kind: command, command: [nice, /bin/bash, -o, pipefail, -euc, '{{v}}']", "command.5", SHELL),
        ("{choices: [a]}", "kind: command, command: [sh, -c, --, 'echo {{v}}']", "command.3", SHELL),
        (COUNT, "kind: command, command: ['{{v}}']", "command.0", ANYTHING),
        (COUNT, "kind: command, command: [x, 'file{{v}}']", "command.1", ANYTHING),
        (COUNT, "kind: command, command: [python, -c, 'n={{v}}']", "command.2", ANYTHING),
        ("integer", "kind: command, command: [kill, '{{v}}']", "command.1", "would be an option if it were negative"),
        ("text", ECHO + ", env: {LD_PRELOAD: '{{v}}'}", "env.LD_PRELOAD", ANYTHING),
        ("text", ECHO + ", cwd: '{{v}}'", "cwd", ANYTHING),
        ("text", ECHO + ", container: '{{v}}'", "container", ANYTHING),
        ("text", ECHO + ", memory: '{{v}}'", "memory", ANYTHING),
        (COUNT, ECHO + ", model: 'step-{{v}}'", "model", ANYTHING),
        ("text", "kind: stream, arguments: [-vf, 'drawtext=text={{v}}']", "arguments.1", ANYTHING),
        (COUNT, "kind: stream, arguments: [-i, '{{v}}']", "arguments.1", ANYTHING),
        ("text", "kind: render, spec: '{{v}}'", "spec", "is part of a path"),
        ("text", render("output: '{{v}}'"), "spec.output", ANYTHING),
        (COUNT, render("output: '{{v}}.mp4', fps: '{{v}}'"), "spec.output", ANYTHING),
        (COUNT, render("output: a.mp4, audio: '{{v}}.mp3'"), "spec.audio", ANYTHING),
        ("text", render(scene="image: '{{v}}'"), "spec.scenes.0.image", ANYTHING),
        ("text", render(scene="color: '{{v}}'"), "spec.scenes.0.color", ANYTHING),
    ],
)
def test_a_callers_value_cannot_become_a_path_option_or_shell_text(load, parameter, job, key, why):
    with pytest.raises(InvalidRequestError, match=re.escape(f"c.yaml:2: presets.p.{key}: {{{{v}}}} {why}")):
        load(f"presets:\n  p: {{{job}, params: {{v: {parameter}}}}}")


def test_a_scripts_own_arguments_are_not_shell_text(request_of):
    text = f"kind: command, command: [sh, -c, 'head \"$@\"', sh, -c, '{{{{v}}}}'], params: {{v: {COUNT}}}"
    assert request_of(text, v=5).command[-1] == "5"


@pytest.mark.parametrize(
    ("preset", "message"),
    [
        ("command: [ls]", "p.kind: is required"),
        ("kind: shell", "p.kind: should be one of command, image, load, render"),
        ("kind: command, comand: [ls]", "p.comand: unknown key; did you mean 'command'?"),
        ("kind: command, command: ls -l", "p.command: should be a valid list, such as [one, two]"),
        (ECHO + ", attached: true", "p.attached: the daemon runs a preset"),
        (ECHO + ", name: '{{titel}}', params: {title: text}", "{{titel}} is not a parameter; did you mean 'title'?"),
        (ECHO + ", params: {My-Text: text}", "p.params.My-Text: is not a parameter's name"),
        (ECHO + ", params: {v: string}", "p.params.v.type: should be 'integer', 'number'"),
        (ECHO + ", params: {v: choice}", "'type: choice' and 'choices' go together"),
        (ECHO + ", params: {v: {choices: []}}", "p.params.v.choices: should list values"),
        (ECHO + ", params: {v: {choices: [a], default: b}}", "its default should be one of a"),
        (ECHO + ", params: {v: {type: text, default: -x}}", "may not begin with '-'"),
        (ECHO + ", params: {v: {type: text, maximum: 3}}", "only an integer or a number has"),
        (ECHO + ", params: {v: {type: number, minimum: 2, maximum: 1}}", "its minimum should be at most 1"),
        (ECHO + ", memory: '{{v}}', params: {v: {choices: [1G, 2]}}", "(when v is '2')"),
        (ECHO + ", priority: '{{v}}', params: {v: {type: integer, default: 5, maximum: 11}}", "10 (when v is 11)"),
        (render() + ", params: {v: text}", "p.params.v: is never used"),
        ("kind: render, spec: gone.yaml", "gone.yaml: No such file or directory"),
    ],
)
def test_a_mistake_in_a_preset_names_its_line_and_fix(load, preset, message):
    with pytest.raises(InvalidRequestError, match=rf"c\.yaml:2: presets\..*{re.escape(message)}"):
        load(f"presets:\n  p: {{{preset}}}")


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ("preset: q, cron: '@daily'", "preset: there is no such preset; 'presets' has p"),
        ("preset: p, cron: '@daily'", "params.v: is required"),
        ("preset: p, cron: '@daily', params: {v: -1}", "params.v: should be at least 0"),
        ("preset: p, cron: '@daily', timezone: Berlin", "timezone: 'Berlin' is not a time zone"),
        ("preset: p, cron: 02:30", "cron: '02:30' is not a cron line"),
        ("preset: p, cron: '@reboot'", "cron: '@reboot' is not a cron line"),
        ("preset: p, cron: 0 0 3 * * *", "is not a cron line; write minute, hour, day, month and weekday"),
        ("preset: p, cron: 0 24 * * *", "there is no hour '24'; use 0 to 23"),
        ("preset: p, cron: 0 0 * * monday", "use 0 to 7, or sun to sat"),
        ("preset: p, cron: 0 22-2 * * *", "runs backwards"),
        ("preset: p, cron: 5/10 * * * *", "cannot read the minute '5/10'"),
        ("preset: p, cron: '*/0 * * * *'", "cannot read the minute '*/0'"),
        ("preset: p, cron: 0 0 30 feb *", "would never run"),
    ],
)
def test_a_mistake_in_a_schedule_names_its_line_and_fix(load, schedule, message):
    with pytest.raises(InvalidRequestError, match=rf"c\.yaml:4: schedules\.s\..*{re.escape(message)}"):
        load(f"presets:\n  p: {{{ECHO}, params: {{v: {COUNT}}}}}\nschedules:\n  s: {{{schedule}}}")


def test_an_error_does_not_quote_a_secret(load):
    with pytest.raises(InvalidRequestError, match=r"env\.KEY") as refused:
        load(f'presets:\n  p: {{{ECHO}, env: {{KEY: "hunter2\\0"}}}}')
    assert "hunter2" not in str(refused.value)
