"""Each subject of a notice, from its real cause in a real daemon."""

import os
import re
import signal
import sys

import pytest

from tests.support.box import until, until_exists
from tests.support.paper import new_boot

WEB = ["sh", "-c", 'echo $$ > pid; exec "$0" -m http.server --bind 127.0.0.1 "$1"', sys.executable, "{{port}}"]
TELL_ONCE_ONLINE = 'cd "$0" && test -e online && (echo "$HOSTD_TITLE"; cat) > part && mv part told'


@pytest.mark.long
def test_a_bad_night_with_no_network_is_told_in_one_message_after_the_box_comes_back(box, paper):
    chat = paper.vllm(0.70, ramp=[(60, 100), (3, 114.2)])
    web = {"command": WEB, "cwd": str(box.folder), "health": "/", "memory": "1GiB"}
    services = {"chat": chat.managed, "web": web}
    box.start(guard="on", services=services, notify={"command": ["sh", "-c", TELL_ONCE_ONLINE, str(box.folder)]})
    box.client.control("web", "start")
    box.service_in("web", "ready", changing=False)
    os.kill(int((box.folder / "pid").read_text()), signal.SIGKILL)
    until(lambda: "web crashed" in box.daemon_log())
    box.service_in("web", "ready", changing=False)
    late = box.submit(until_exists(box.folder / "go"), name="film", estimate="2h", deadline="1h")
    until(lambda: box.client.job(late)["will_miss_deadline"])
    box.client.cancel(late)
    box.client.control("web", "stop")
    box.client.control("chat", "start")
    until(lambda: any(each["step"] == "stop" for each in box.client.guard()["actions"]))
    box.service_in("chat", "down", changing=False)
    box.service_in("web", "down", changing=False)
    box.client.wait(box.submit(["true"]))  # so that a round has seen all that

    box.kill_daemon()
    (box.folder / "online").touch()
    box.restart(new_boot(box))
    until((box.folder / "told").exists)
    title, *lines = (box.folder / "told").read_text().splitlines()
    assert ": the box froze or lost power, services were in trouble 2 times, the guard acted" in title
    assert title.endswith(", a job will miss its deadline, a service is back")
    expected = [
        "the box froze or lost power ",
        "web crashed: its command exited with code 137",
        "chat: the guard stopped it, since its start had taken",
        "the guard stopped chat: ",
        f"job {late} (film) will miss its deadline of ",
        "web is up again",
    ]
    texts = [re.sub(r".*?\d\d:\d\d ", "", line, count=1) for line in lines]
    assert sorted(each for text in texts for each in expected if text.startswith(each)) == sorted(expected)
