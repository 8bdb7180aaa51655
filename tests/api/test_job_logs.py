import pytest

from hostd.runner.logs import tail_offset


@pytest.mark.parametrize("most_bytes", range(12))
def test_a_tail_is_the_longest_that_fits_and_begins_on_a_character(tmp_path, most_bytes):
    text, log = "aé模🎬", tmp_path / "log"
    log.write_text(text)
    longest = next(text[start:] for start in range(5) if len(text[start:].encode()) <= most_bytes)
    assert log.read_bytes()[tail_offset(log, most_bytes) :].decode() == longest
