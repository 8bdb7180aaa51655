import pytest

from hostd.servers.log_excerpt import excerpt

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
    assert excerpt(lines) == quoted


def test_a_long_path_does_not_push_the_cause_out():
    quoted = excerpt([MISSING.replace("/m", "/models" * 200)])
    assert (quoted.endswith("/chat.gguf' (No such file or directory)"), len(quoted) < 350) == (True, True)
