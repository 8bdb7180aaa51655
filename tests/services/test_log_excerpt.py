import pytest

from hostd.servers.log_excerpt import cause_or_ending

MISSING = "gguf_init_from_file: failed to open GGUF file '/m/chat.gguf' (No such file or directory)"
TAKEN = "OSError: [Errno 98] Address already in use"


@pytest.mark.parametrize(
    ("lines", "quoted"),
    [
        (["main: loading model", MISSING, "srv: failed to load model", "main: exiting"], f", which says: {MISSING}"),
        (["warning: libfoo.so: No such file or directory", "    sock.bind(address)", TAKEN], f", which says: {TAKEN}"),
        (["loading", "", "error: the weights are damaged"], ", which ends: loading | error: the weights are damaged"),
        ([" "], ""),
    ],
)
def test_the_line_with_the_cause_is_quoted_alone(lines, quoted):
    assert cause_or_ending(lines) == quoted


def test_a_long_path_does_not_push_the_cause_out():
    quoted = cause_or_ending([MISSING.replace("/m", "/models" * 200)])
    assert (quoted.endswith("/chat.gguf' (No such file or directory)"), len(quoted) < 350) == (True, True)


@pytest.mark.long
def test_an_earlier_starts_cause_is_not_taken_for_this_ones(box):
    command = ["sh", "-c", "cat model.gguf || { echo failed; exit 1; }; echo bad flag; exit 2", "{{port}}"]
    box.start(services={"chat": {"command": command, "cwd": str(box.folder), "memory": "8MiB", "on_demand": True}})
    assert box.cli("service", "start", "chat").stderr.endswith(
        "which says: cat: model.gguf: No such file or directory\n"
    )
    (box.folder / "model.gguf").touch()
    assert box.cli("service", "start", "chat").stderr.endswith("which ends: bad flag\n")
