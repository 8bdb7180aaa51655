"""A job that checkpoints as a fine-tune does, and keeps a journal of its runs in the box's folder."""

from tests.support.box import until

# Its arguments are its exit code once it has saved, and a file that must exist before it has finished saving.
_SCRIPT = """
echo "start ${HOSTD_RESUMING:-afresh}" >> journal
trap 'echo saving >> journal; until [ -e "$1" ]; do sleep 0.02; done; echo saved >> journal; exit "$0"' TERM
echo ready >> journal
until [ -e done ]; do sleep 0.02; done
"""


def trainer(exit_code=0, saves_once="."):
    """It runs until the file `done` exists."""
    return ["sh", "-c", _SCRIPT, str(exit_code), saves_once]


def journal(box):
    path = box.folder / "journal"
    return path.read_text().splitlines() if path.exists() else []


def until_noted(box, line, count=1):
    until(lambda: journal(box).count(line) >= count)


def steps(box):
    return [line for line in journal(box) if line != "ready"]
