from tests.manual.reader import CONFIG

RUNAWAY = """
hold_gib(100)
time.sleep(2)
began = time.monotonic()
while True:
    hold_gib(100 + 3 * (time.monotonic() - began))
    time.sleep(0.02)
"""


def prepare(reader):
    reader.write(CONFIG, 'guard: "on"')
    reader.script("train.py", RUNAWAY)
