import sys

import psutil
import pytest
import pytest_socket

import custom_components  # noqa: F401  (or the plugin's own package of that name hides ours)
from tests.home_assistant.home import Home
from tests.support.box import free_port


@pytest.fixture(autouse=True)
def loopback_and_the_daemons_socket(socket_enabled):
    pytest_socket.socket_allow_hosts(["127.0.0.1"], allow_unix_socket=True)


@pytest.fixture
async def home(box, hass, enable_custom_integrations, caplog):
    yield Home(hass, box)
    logged = caplog.get_records("call")  # Home Assistant logs an entity's bugs, and carries on
    assert not [record.getMessage() for record in logged if record.exc_info and record.levelname == "ERROR"]


@pytest.fixture
def chat(box):
    """The config of a service that hostd may start and stop: a file server with ComfyUI's answers."""
    answers, port = box.folder / "answers", free_port()
    answers.mkdir()
    for name, text in {
        "system_stats": "{}",
        "history": "{}",
        "prompt": '{"exec_info": {"queue_remaining": 0}}',
    }.items():
        (answers / name).write_text(text)
    command = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", "--directory", str(answers), str(port)]
    yield {"kind": "comfyui", "url": f"http://127.0.0.1:{port}", "command": command, "memory": "256MiB"}
    for process in psutil.process_iter(["cmdline"]):  # a service outlives the daemon
        if process.info["cmdline"] == command:
            process.kill()
