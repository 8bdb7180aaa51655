"""The actions. Sizes go to hostd as typed, so that it reads them as it does everywhere else."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import probatio
from probatio import Optional, Required

from homeassistant.const import ATTR_CONFIG_ENTRY_ID
from homeassistant.core import HomeAssistant, ServiceCall, ServiceResponse, SupportsResponse, callback
from homeassistant.helpers import config_validation as cv
from homeassistant.helpers.service import async_get_config_entry
from homeassistant.util import dt as dt_util

from .api import HostdClient
from .const import DOMAIN
from .coordinator import HostdConfigEntry
from .replies import Job

type _Action = Callable[[HostdClient, ServiceCall], Awaitable[ServiceResponse]]

_ID = probatio.All(cv.string, str.strip, probatio.Match(r"[0-9a-f]+\Z", msg="expected an id, as hostd gave it"))


async def _run_preset(client: HostdClient, call: ServiceCall) -> ServiceResponse:
    return _job_response(await client.run_preset(call.data["preset"], call.data["params"]))


async def _cancel_job(client: HostdClient, call: ServiceCall) -> ServiceResponse:
    return _job_response(await client.cancel(call.data["job_id"]))


async def _hold_memory(client: HostdClient, call: ServiceCall) -> ServiceResponse:
    asked = call.data
    hold = await client.hold(asked["memory"], asked.get("gpu_memory"), asked["duration"].total_seconds(), asked["name"])
    expires_at = dt_util.utc_from_timestamp(hold["expires_at"]).isoformat()
    return {"hold_id": hold["id"], "memory_bytes": hold["memory_bytes"], "expires_at": expires_at}


async def _release_hold(client: HostdClient, call: ServiceCall) -> ServiceResponse:
    await client.release(call.data["hold_id"])
    return None


async def _check_fit(client: HostdClient, call: ServiceCall) -> ServiceResponse:
    fit = await client.fit(call.data["memory"], call.data.get("gpu_memory"))
    return {"verdict": fit["verdict"], "message": fit["message"]}


def _job_response(job: Job) -> ServiceResponse:
    reason = job["reason"]["message"] if job["reason"] else None
    return {
        "job_id": job["id"],
        "name": job["name"],
        "state": job["state"],
        "outcome": job["outcome"],
        "reason": reason,
    }


_ACTIONS: dict[str, tuple[_Action, SupportsResponse, dict[Any, Any]]] = {
    "run_preset": (
        _run_preset,
        SupportsResponse.OPTIONAL,
        {
            Required("preset"): cv.string,
            Optional("params", default=dict): {cv.string: probatio.Any(bool, int, float, cv.string)},
        },
    ),
    "cancel_job": (_cancel_job, SupportsResponse.OPTIONAL, {Required("job_id"): _ID}),
    "hold_memory": (
        _hold_memory,
        SupportsResponse.OPTIONAL,
        {
            Required("memory"): cv.string,
            Optional("gpu_memory"): cv.string,
            Required("duration"): cv.positive_time_period,
            Optional("name", default="Home Assistant"): cv.string,
        },
    ),
    "release_hold": (_release_hold, SupportsResponse.NONE, {Required("hold_id"): _ID}),
    "check_fit": (
        _check_fit,
        SupportsResponse.ONLY,
        {Required("memory"): cv.string, Optional("gpu_memory"): cv.string},
    ),
}


@callback
def async_setup_services(hass: HomeAssistant) -> None:
    """Register the actions. With one box, none needs to be told which."""
    for name, (action, response, fields) in _ACTIONS.items():
        schema = probatio.Schema({Optional(ATTR_CONFIG_ENTRY_ID): cv.string, **fields})
        hass.services.async_register(DOMAIN, name, partial(_perform, action), schema, response)


async def _perform(action: _Action, call: ServiceCall) -> ServiceResponse:
    entry: HostdConfigEntry = async_get_config_entry(call.hass, DOMAIN, call.data.get(ATTR_CONFIG_ENTRY_ID))
    with entry.runtime_data.acting() as client:
        return await action(client, call)
