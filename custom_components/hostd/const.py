"""Constants for the hostd integration."""

import logging
from typing import Final

DOMAIN: Final = "hostd"
LOGGER: Final = logging.getLogger(__package__)

DEFAULT_PORT: Final = 7411
HOST_POOL: Final = "host"
