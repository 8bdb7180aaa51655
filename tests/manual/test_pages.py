"""Follow each page of the manual as a reader would, so that its examples cannot rot.

A page's fenced blocks are taken in order, in one shell, in a new home folder on a GB10 on paper (support/paper.py).
A daemon runs already, unless the page has `hostd serve`. The stand-ins in bin/ are on the PATH.

    console     Each `$` line is run, and must print what follows it. Figures, dates and spacing may differ. `...`
                stands for any lines, or within a line for any text. The home folder is shown as /home/me. A command
                that only looks, such as `hostd jobs`, is repeated until it matches.
    sh, python  It is run, and must succeed.
    yaml        It must be a valid config, or a render spec if it has `scenes`, or a batch if it has `units`.

A comment on the line above a block says something else about it:

    <!-- file: ~/.config/hostd/config.yaml -->   It is saved as this file. The page must still run `hostd reload`.
    <!-- output of: COMMAND -->                  It is what this command prints, sooner or later.
    <!-- not run: it needs systemd -->           It is only parsed: `hostd` lines by the real CLI, YAML and Python too.

`<!-- meanwhile: COMMAND -->` may stand anywhere, and runs a command that the reader is not shown.

The models, scripts and config that docs/run-work.md takes for granted come from `prepare(reader)` in
props/run_work.py. reader.py has what that may call. The guard is off unless a config names it, because declared memory
is taken in an instant.

Each page has namespaces of its own. It can use the ports that it documents, reaches no network, systemd or Docker, and
leaves no process behind. Its box is called spark, and the time there is between 21:00 and 22:00.

A mismatch prints the real output. To have that written into the page instead, set PASTE=1, and then read the diff:

    PASTE=1 .venv/bin/pytest tests/manual/test_pages.py -k run-work
"""

import subprocess
import sys
import tempfile

import pytest

from tests.manual.page import ROOT, steps_of
from tests.support.paper import private_mounts

NOT_HOW_TOS = {"architecture.md", "benchmarks.md", "verified.md"}
PAGES = [ROOT / "README.md", *sorted(page for page in ROOT.glob("docs/*.md") if page.name not in NOT_HOW_TOS)]

NAMESPACES = ["--net", "--uts", "--pid", "--kill-child", "--mount-proc"]
# bash stays as the first process, to reap orphans. systemd's and Docker's sockets are in /run.
FURNISH = 'PATH=$PATH:/usr/sbin ip link set lo up && mount --no-mtab -t tmpfs none /run && "$@"; exit'


@pytest.mark.long
@pytest.mark.parametrize("page", [page for page in PAGES if steps_of(page)], ids=lambda page: page.name)
def test_a_reader_sees_what_the_page_shows(page, nvml_library):
    if not private_mounts():
        pytest.skip("a page's namespaces need root, or unprivileged user namespaces")
    with tempfile.TemporaryDirectory(prefix="hostd-") as folder:
        follow = [sys.executable, "-m", "tests.manual.follow", page, folder, nvml_library]
        command = [*private_mounts(), *NAMESPACES, "bash", "-c", FURNISH, "init", *follow]
        followed = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if followed.returncode:
        pytest.fail(followed.stdout, pytrace=False)
