import pytest

from hostd.core.units import GIB, MIB, format_duration, format_size, parse_duration, parse_size


@pytest.mark.parametrize(
    ("text", "size_bytes"),
    [
        *[(text, 8 * GIB) for text in ("8GiB", "8G", "8Gi", "8g", "8 gib", " 8 GIB ")],
        *[(text, 8 * 10**9) for text in ("8GB", "8 gb")],
        *[("1.5G", 1536 * MIB), (".5M", MIB // 2), ("12B", 12), ("2k", 2048), ("1TB", 10**12), ("0", 0)],
    ],
)
def test_sizes(text, size_bytes):
    assert parse_size(text) == size_bytes


@pytest.mark.parametrize(
    ("text", "fix"),
    [("8", "'8GiB'"), ("8 gigs", "unknown unit"), ("1,5G", "'1.5GB'"), ("-1G", "not a size"), ("", "not a size")],
)
def test_a_bad_size_names_the_fix(text, fix):
    with pytest.raises(ValueError, match=fix):
        parse_size(text)


@pytest.mark.parametrize(("text", "seconds"), [("90s", 90), ("10 M", 600), ("1h30m", 5400), ("250ms", 0.25), ("0", 0)])
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["20", "", "5 minutes", "-1s", "1:30"])
def test_a_bad_duration_names_the_fix(text):
    with pytest.raises(ValueError, match="'10m'"):
        parse_duration(text)


@pytest.mark.parametrize(("parse", "unit"), [(parse_size, "TB"), (parse_duration, "d")])
def test_text_has_the_same_limit_as_a_number(parse, unit):
    with pytest.raises(ValueError, match="check its unit"):
        parse("9" * 18 + unit)


def test_formatting_keeps_unknown_and_tiny_apart_from_zero():
    sizes = [None, 0, 5, 600 * MIB, GIB - 1, 24 * GIB]
    assert list(map(format_size, sizes)) == ["unknown", "0 MiB", "under 1 MiB", "600 MiB", "1.0 GiB", "24.0 GiB"]
    assert list(map(format_duration, [4, 61, 7260])) == ["4s", "1m01s", "2h01m"]
