"""Two things in a config at one address."""

import pytest

from hostd.daemon.config_file import read_config
from hostd.errors import InvalidRequestError


def at(url, more=""):
    return f"kind: vllm, url: '{url}', {more}"


@pytest.fixture
def read(tmp_path):
    def read(b, top=""):
        (tmp_path / "c.yaml").write_text(f"services:\n  a: {{{at('http://127.0.0.1:8000')}}}\n  b: {{{b}}}\n{top}")
        return read_config(tmp_path / "c.yaml")

    return read


@pytest.mark.parametrize(
    ("b", "fix"),
    [
        (at("http://127.0.0.1:8000"), "give that aliases"),
        (at("http://127.0.0.1:8000", "container: b"), "give its server another port"),
        (at("http://LocalHost.:8000/"), "give that aliases"),
        (at("HTTPS://0.0.0.0:08000/v1/"), "give that aliases"),
        ("command: [vllm, serve, m, --port, 8000]", 'write "{{port}}"'),
        ("command: [llama-server, --host, 0.0.0.0, --port=8000], on_demand: true", 'write "{{port}}"'),
        ("command: [docker, run, -p, '8000:80', speech]", 'write "{{port}}"'),
    ],
)
def test_two_services_at_one_address_are_refused_however_it_is_spelt(read, b, fix):
    with pytest.raises(InvalidRequestError, match=r"c.yaml:3: services.b: answers at \S+, as a does") as refusal:
        read(b)
    assert fix in str(refusal.value)


@pytest.mark.parametrize(
    ("b", "top", "message"),
    [
        (
            at("http://[::1]:81", "gateway: 'localhost:81'"),
            "",
            "3: services.b.gateway: is on port 81, as the server of b",
        ),
        (at("http://b", "gateway: '0.0.0.0:8000'"), "", "3: services.b.gateway: is on port 8000, as the server of a"),
        (at("http://b"), "gateway: localhost:8000", "4: gateway: is on port 8000, as the server of a"),
        (at("http://localhost/b"), "gateway: 0.0.0.0:80", "4: gateway: is on port 80, as the server of b"),
        (at("http://b", "gateway: '127.0.0.1:81'"), "gateway: 0.0.0.0:81", "b.gateway: .* as the shared gateway is"),
        (at("http://b"), "gateway: 127.0.0.1:7411", "4: gateway: .* as hostd's own API"),
        (at("http://b"), "listen: 0.0.0.0:8000", "4: listen: is on port 8000, as the server of a"),
    ],
)
def test_a_listener_on_an_address_that_is_taken_is_refused(read, b, top, message):
    with pytest.raises(InvalidRequestError, match=message):
        read(b, top)


@pytest.mark.parametrize(
    ("b", "top"),
    [
        (at("http://127.0.0.2:8000"), ""),
        (at("http://[::1]:8000"), ""),
        (at("http://other-box:8000"), ""),
        (at("http://127.0.0.1:8000/upstream/b"), ""),
        (at("http://localhost:81", "gateway: '192.0.2.1:81'"), ""),
        (at("http://192.0.2.1:81"), "gateway: 0.0.0.0:81"),
        (at("http://b", "gateway: '127.0.0.1:0'"), "gateway: 127.0.0.1:0\nlisten: 127.0.0.1:0"),
        ("command: [vllm, serve, m]", ""),  # hostd picks its port
    ],
)
def test_addresses_that_only_look_alike_are_taken(read, b, top):
    assert list(read(b, top).services) == ["a", "b"]
