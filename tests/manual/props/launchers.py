UP = """#!/bin/sh
echo 'loading voices'
MODEL=speech SIZE_GIB=5 python "$STAND_IN_SOURCE/engine.py" --port 8006 &
echo $! >~/speech/pid
"""


def prepare(reader):
    reader.write("speech/up.sh", UP).chmod(0o755)
    reader.write("speech/down.sh", "#!/bin/sh\nkill $(cat ~/speech/pid)\n").chmod(0o755)
