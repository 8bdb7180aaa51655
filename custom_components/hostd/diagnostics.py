"""Diagnostics that are safe to paste into a public report."""

from typing import Any

from homeassistant.components.diagnostics import REDACTED
from homeassistant.core import HomeAssistant

from .coordinator import HostdConfigEntry

# Any other text may hold a token, an address, a path or a stream key, and a newer hostd sends more of it.
_PUBLIC_TEXT = {"actions", "cause", "code", "encoder", "kind", "pool", "state", "version"}


async def async_get_config_entry_diagnostics(hass: HomeAssistant, entry: HostdConfigEntry) -> dict[str, Any]:
    """Return the latest status and the unfinished jobs."""
    coordinator = entry.runtime_data
    known = {
        "entry": dict(entry.data),
        "is_connected": coordinator.last_update_success,
        "status": coordinator.data,
        "jobs": list(coordinator.jobs.unfinished.values()),
    }
    gpu_models = [gpu["name"] for gpu in coordinator.data["devices"]]
    return {key: _redacted(key, value) for key, value in known.items()} | {"gpu_models": gpu_models}


def _redacted(key: str, value: object) -> Any:
    if isinstance(value, dict):
        return {name: _redacted(name, each) for name, each in value.items()}
    if isinstance(value, list):
        return [_redacted(key, each) for each in value]
    return REDACTED if isinstance(value, str) and key not in _PUBLIC_TEXT else value
