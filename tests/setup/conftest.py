import pytest

_LOGINCTL = """#!/bin/sh
cd {folder}
case $1 in
    show-user) [ -e lingers ] && echo Linger=yes; exit ;;
    enable-linger) touch lingers ;;
    disable-linger) rm lingers ;;
esac
echo loginctl "$@" >>calls
"""


@pytest.fixture
def calls(box):
    """The file in which stand-ins for systemctl and loginctl note each change. The file `lingers` is logind's state."""
    box.env.pop("SUDO_USER", None)
    box.install("systemctl", f'#!/bin/sh\necho systemctl "$@" >>{box.folder}/calls\n')
    box.install("loginctl", _LOGINCTL.format(folder=box.folder))
    return box.folder / "calls"
