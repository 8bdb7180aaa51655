from tests.manual.page import ROOT, steps_of


def prepare(reader):
    """The page runs train.py before it shows it."""
    [script] = [step.text for step in steps_of(ROOT / "docs/long-jobs.md") if step.argument == "train.py"]
    reader.write("train.py", script)
