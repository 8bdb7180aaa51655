import pytest

from scripts.reference import FOLDER, PAGES
from scripts.reference.comments import Entry, entries


@pytest.mark.parametrize("name", PAGES)
def test_the_reference_is_not_stale(name):
    assert (FOLDER / name).read_text(encoding="utf-8") == PAGES[name](), "run scripts/make-reference"


def test_a_keys_comment_is_found_above_it_beside_it_and_in_an_example():
    sample = (
        "# About the file.\n\n# Pools.\n# Default: none.\nmemory:\n  floor: 8GiB  # never granted\n"
        "services:\n  # chat:\n  #   # Where it is.\n  #   url: http://a/#b\n  #   lend:   # opt in\nffmpeg: x\n"
    )
    assert list(entries(sample)) == [
        Entry(("memory",), "", "Pools. Default: none."),
        Entry(("memory", "floor"), "8GiB", "never granted"),
        Entry(("services",), "", ""),
        Entry(("services", "chat"), "", ""),
        Entry(("services", "chat", "url"), "http://a/#b", "Where it is."),
        Entry(("services", "chat", "lend"), "", "opt in"),
        Entry(("ffmpeg",), "x", ""),
    ]
