"""Presets in a real daemon, through the API and the command line."""

import json

SECRET = "hunter2-secret"
GREET = {
    "kind": "command",
    "description": "Say something",
    "params": {
        "words": "text",
        "times": {"type": "integer", "default": 1, "minimum": 1, "maximum": 3},
        "voice": {"choices": {"low": "bass", "high": "treble"}, "default": "low"},
    },
    "command": ["sh", "-c", 'echo "$HOSTD_PARAM_WORDS|$0|$1|${#KEY}|$PWD"', "{{times}}", "{{voice}}"],
    "env": {"KEY": SECRET},
    "memory": "16MiB",
    "priority": 7,
}


def test_a_token_runs_a_preset_and_its_text_stays_text(box):
    box.start(presets={"greet": GREET})
    token = box.cli("token").stdout.strip()

    def post(**body):
        return box.request("POST", "/v1/jobs", body, over_tcp=True, token=token)

    words = 'it\'s $(touch x); `touch x` "{{voice}}" é'
    made = post(preset="greet", params={"words": words, "times": 2, "voice": "high"})
    assert (made.status, made.body["name"], made.body["priority"]) == (201, "greet", 7)
    assert box.output_of(made.body["id"]) == f"{words}|2|treble|{len(SECRET)}|{box.folder}\n"
    assert not (box.folder / "x").exists()

    refusals = [
        post(preset="greet", params={"words": "--help"}),
        post(preset="greet", params={"words": "a", "voice": "/etc/passwd"}),
        post(preset="greet", params=[]),
        post(preset="greet", params={"words": "a"}, command=["id"]),
        post(preset="greets"),
    ]
    assert [reply.status for reply in refusals] == [422, 422, 422, 403, 404]

    listed = box.request("GET", "/v1/presets", over_tcp=True, token=token).body
    assert [
        (each["name"], each["required"], each["default"], each["choices"]) for each in listed["presets"][0]["params"]
    ] == [
        ("times", False, 1, None),
        ("voice", False, "low", ["high", "low"]),
        ("words", True, None, None),
    ]
    assert len(box.jobs()) == 1
    assert SECRET not in json.dumps(
        [listed, made.body, box.jobs(), [reply.body for reply in refusals], box.daemon_log()]
    )


def test_the_command_line_lists_presets_and_renders_one_from_a_spec_file(box):
    (box.folder / "specs").mkdir()
    (box.folder / "specs/card.yaml").write_text(
        'output: card.mp4\nsize: 320x240\nscenes: [{color: navy, duration: 0.2, caption: "{{caption}}"}]\n'
    )
    card = {"kind": "render", "params": {"caption": "text"}, "spec": "specs/card.yaml", "encoder": "cpu"}
    box.start(presets={"greet": GREET, "card": card})

    listing = box.cli("presets").stdout
    assert "greet (command): Say something\n    times=1..3  (default 1)\n" in listing
    assert "params.caption: is required" in box.cli("preset", "card").stderr
    assert "put quotes around a value with spaces" in box.cli("preset", "card", "caption=a", "b").stderr

    job = box.client.wait(box.cli("preset", "card", "caption=-5 °C; a=b").stdout.strip())
    assert (job["name"], job["outcome"]) == ("card", "succeeded")
    assert (box.folder / "specs/card.mp4").stat().st_size


def test_a_preset_loads_a_model_from_beside_the_config(box):
    (box.folder / "small.bin").write_bytes(bytes(4096))
    params = {"which": {"choices": ["small"]}}
    box.start(presets={"warm": {"kind": "load", "model": "{{which}}.bin", "readahead": "off", "params": params}})
    job = box.client.wait(box.client.run_preset("warm", {"which": "small"})["id"])
    assert (job["kind"], job["outcome"]) == ("load", "succeeded")


def test_the_daemon_does_not_start_on_a_preset_with_a_mistake(box):
    (box.folder / "c.yaml").write_text("presets:\n  a:\n    kind: command\n    command: [ls]\n    memory: 8\n")
    served = box.cli("serve", "--config", "c.yaml")
    assert served.returncode == 1
    assert "c.yaml:5: presets.a.memory: '8' has no unit" in served.stderr
