from tests.support.box import until

TRAIN = """\
import json

print("loading the examples")
json.load(open("data/train.json"))
"""


def prepare(reader):
    """Last night's jobs."""
    reader.write("train.py", TRAIN)
    reader.script("resize.py", "hold_gib(2.8)\nwhile not os.path.exists('seen'): time.sleep(0.02)")
    reader.start_daemon()
    reader.run("hostd submit --name nightly --memory 8GiB -- python train.py")
    reader.run("hostd submit --memory 1GiB -- python resize.py")
    until(lambda: reader.box.client.job("2")["overrun_bytes"])
    reader.write("seen", "")
