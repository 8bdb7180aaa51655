from hostd.core.units import GIB
from tests.manual.reader import CONFIG
from tests.support.models import LLAMA_GGUF, write_gguf

LOGINCTL = """\
#!/bin/sh
case $1 in
    enable-linger) touch ~/lingers ;;
    show-user) [ -e ~/lingers ] && echo Linger=yes ;;
esac
"""


def prepare(reader):
    reader.box.install("systemctl", "#!/bin/sh")
    reader.box.install("loginctl", LOGINCTL)
    write_gguf(reader.home / "chat.gguf", keys=LLAMA_GGUF, size_bytes=18 * GIB)
    reader.write(CONFIG, "services:\n  chat: {command: [llama-server, -m, ~/chat.gguf], on_demand: true}\n")
    reader.script("train.py", "time.sleep(600)")
