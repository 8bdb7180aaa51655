"""A 0.2.0 daemon that is still running starts this helper by its old name."""

import hostd.models.reader.__main__  # noqa: F401
