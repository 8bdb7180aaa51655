"""The checks that the pages rely on can fail."""

import click
import pytest

from tests.manual.page import shows
from tests.manual.parsing import parse_hostd_lines


@pytest.mark.parametrize(
    ("shown", "real", "is_same"),
    [
        ("1  failed (1)  64 MiB  23:07  4s", "12 failed (3) 1.5 GiB 31 Dec 09:00 2h46m", True),
        ("first\n...\nlast", "first\nsecond\nthird\nlast", True),
        ("code: ...", "code: ABCD-EFGH", True),
        ("job 1 succeeded", "job 1 failed", False),
        ("first", "first\nsecond", False),
        ("first\n...\nlast", "first\nsecond", False),
        ("", "a warning", False),
    ],
)
def test_output_may_differ_only_in_figures(shown, real, is_same):
    assert shows(shown, real) == is_same


@pytest.mark.parametrize("line", ["hostd statis", "cd && hostd token create x --readonly", "hostd hold 3  # no unit"])
def test_a_mistake_is_found_in_a_block_that_is_not_run(line):
    with pytest.raises(click.UsageError):
        parse_hostd_lines(line)
