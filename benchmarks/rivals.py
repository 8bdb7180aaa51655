"""Other job queues, each running one job at a time, with its state in the box's folder."""

import json
import subprocess
from pathlib import Path

from tests.support.box import until

RIVALS = Path(__file__).parent.parent / ".servers/rivals"


def quietly(box, *command):
    subprocess.run(command, cwd=box.folder, env=box.env, check=True, stdin=subprocess.DEVNULL, capture_output=True)


def start_hostd(box):
    """Each `start_` function returns the way to submit a command."""
    box.start(slots={"gpu": 1})
    return lambda command: box.submit(command, gpu=True)


def start_pueue(box):
    folder, config = box.folder / "pueue", box.folder / "pueue.yml"
    folder.mkdir()
    config.write_text(json.dumps({"shared": {"pueue_directory": str(folder), "runtime_directory": str(folder)}}))
    box.spawn([RIVALS / "pueue/bin/pueued", "--config", config], stdout=subprocess.DEVNULL)
    until(lambda: list(folder.glob("*.socket")))
    return lambda command: quietly(box, RIVALS / "pueue/bin/pueue", "--config", config, "add", "--", *command)


def start_task_spooler(box, stack):
    box.env |= {"TS_SOCKET": str(box.folder / "tsp.socket"), "TMPDIR": str(box.folder)}
    stack.callback(quietly, box, "tsp", "-K")
    return lambda command: quietly(box, "tsp", *command)


def start_queues(box, stack):
    return {"hostd": start_hostd(box), "pueue": start_pueue(box), "task-spooler": start_task_spooler(box, stack)}
