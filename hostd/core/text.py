"""Text from users and from other programs, as a terminal or a log may show it."""

import unicodedata


def is_printable(text: str) -> bool:
    """Unlike `str.isprintable`, this takes a no-break space for a space."""
    return all(each.isprintable() or unicodedata.category(each) == "Zs" for each in text)


def printable(text: str) -> str:
    """Escape what a terminal would act on, and the bytes of file names that are not text."""
    return "".join(each if is_printable(each) else repr(each)[1:-1] for each in text)
