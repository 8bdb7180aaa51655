"""Constants for the hostd integration."""

import logging
from typing import Final

DOMAIN: Final = "hostd"
LOGGER: Final = logging.getLogger(__package__)

CONF_ANNOUNCED: Final = "announced"  # the address came from an announcement, and not from the user

DEFAULT_PORT: Final = 7411
HOST_POOL: Final = "host"
