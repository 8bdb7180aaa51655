from tests.manual.page import ROOT


def prepare(reader):
    reader.script("clip.py", "time.sleep(600)")
    (reader.home / "tests").symlink_to(ROOT / "tests")
