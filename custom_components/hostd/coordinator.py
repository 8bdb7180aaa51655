"""Following one box's event stream."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, override

from homeassistant.config_entries import ConfigEntry
from homeassistant.const import CONF_TOKEN, CONF_URL
from homeassistant.core import HomeAssistant, callback
from homeassistant.exceptions import ConfigEntryAuthFailed, HomeAssistantError, ServiceValidationError
from homeassistant.helpers.aiohttp_client import async_get_clientsession
from homeassistant.helpers.dispatcher import async_dispatcher_send
from homeassistant.helpers.update_coordinator import DataUpdateCoordinator, UpdateFailed
from homeassistant.util.signal_type import SignalType

from .api import (
    Event,
    HostdAuthError,
    HostdClient,
    HostdConnectionError,
    HostdError,
    HostdForbiddenError,
    HostdNotFoundError,
    HostdRequestError,
)
from .const import CONF_ANNOUNCED, DOMAIN, LOGGER
from .happenings import Happening, service_happenings, swap_happenings
from .jobs import JobTracker
from .replies import Preset, Status

FIRST_RETRY_S = 0.5
LONGEST_RETRY_S = 15.0

type HostdConfigEntry = ConfigEntry[HostdCoordinator]


def client_for(hass: HomeAssistant, data: Mapping[str, Any]) -> HostdClient:
    """Make a client from an entry's data. Anything on the LAN can make an announcement, so that proves nothing."""
    session = async_get_clientsession(hass)
    return HostdClient(session, data[CONF_URL], data[CONF_TOKEN], needs_proof=data.get(CONF_ANNOUNCED, False))


class HostdCoordinator(DataUpdateCoordinator[Status]):
    """Holds the latest status that the box pushed. It never polls."""

    config_entry: HostdConfigEntry
    jobs: JobTracker
    presets: dict[str, Preset]
    _compared: Status  # the status that services' events have been sent up to

    def __init__(self, hass: HomeAssistant, entry: HostdConfigEntry) -> None:
        """Make a client for the entry's box."""
        super().__init__(hass, LOGGER, config_entry=entry, name=entry.title)
        self.client = client_for(hass, entry.data)
        self.happened = SignalType[Happening](f"{DOMAIN}_{entry.entry_id}")
        self.added_unique_ids: set[str | None] = set()

    @override
    async def _async_setup(self) -> None:
        self._compared = await self._async_update_data()
        with self._reading():
            await self._async_read_presets()
            self.jobs = JobTracker(await self.client.jobs())

    @override
    async def _async_update_data(self) -> Status:
        with self._reading():
            return self._if_ours(await self.client.status())

    def _if_ours(self, status: Status) -> Status:
        if status["id"] != self.config_entry.unique_id:
            raise UpdateFailed(
                translation_domain=DOMAIN,
                translation_key="another_box",
                translation_placeholders={"name": status["name"]},
            )
        return status

    async def async_follow(self) -> None:
        """Follow the box, coming back after each outage, until its token stops working."""
        pause_s = FIRST_RETRY_S
        while True:
            try:
                with self._reading():
                    async with self.client.events() as (status, events):  # first, so that nothing falls between
                        await self._async_catch_up(self._if_ours(status))
                        pause_s = FIRST_RETRY_S
                        await self._async_take(events)
            except ConfigEntryAuthFailed as error:
                self.async_set_update_error(error)
                self.config_entry.async_start_reauth(self.hass)
                return
            except UpdateFailed as error:
                self.async_set_update_error(error)
            except Exception as error:  # or the entities would show their last values for ever
                LOGGER.exception("Unexpected error while following %s", self.name)
                self.async_set_update_error(error)
            await asyncio.sleep(pause_s)
            pause_s = min(2 * pause_s, LONGEST_RETRY_S)

    @contextmanager
    def acting(self) -> Iterator[HostdClient]:
        """Lend the client to an action, and put its errors in the user's language."""
        try:
            yield self.client
        except HostdAuthError as error:
            self.config_entry.async_start_reauth(self.hass)
            raise self._translated(HomeAssistantError, "invalid_auth", error) from error
        except HostdForbiddenError as error:
            raise self._translated(HomeAssistantError, "forbidden", error) from error
        except HostdConnectionError as error:
            raise self._translated(HomeAssistantError, "cannot_connect", error) from error
        except HostdRequestError as error:
            raise self._translated(ServiceValidationError, "refused", error) from error
        except HostdError as error:
            raise self._translated(HomeAssistantError, "refused", error) from error

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except HostdAuthError as error:
            raise self._translated(ConfigEntryAuthFailed, "invalid_auth", error) from error
        except HostdError as error:
            raise self._translated(UpdateFailed, "cannot_connect", error) from error

    def _translated(self, kind: type[HomeAssistantError], key: str, error: HostdError) -> HomeAssistantError:
        placeholders = {"name": self.config_entry.title, "error": str(error)}
        return kind(translation_domain=DOMAIN, translation_key=key, translation_placeholders=placeholders)

    async def _async_read_presets(self) -> None:
        self.presets = {preset["name"]: preset for preset in await self.client.presets()}

    async def _async_catch_up(self, status: Status) -> None:
        """Learn what changed while nobody listened. Jobs outlive the daemon, and its config may be new."""
        await self._async_read_presets()
        jobs = await self.client.jobs()
        for job_id in self.jobs.unfinished.keys() - {job["id"] for job in jobs}:
            with suppress(HostdNotFoundError):
                jobs.append(await self.client.job(job_id))
        if not self.last_update_success:
            LOGGER.info("%s is back", self.name)
        happenings = self.jobs.catch_up(jobs)
        self._async_take_status(status)
        self._async_announce(happenings)

    async def _async_take(self, events: AsyncIterator[Event]) -> None:
        async for event_type, data in events:
            if event_type == "status":
                self._async_take_status(data)
            elif event_type == "job" and (happenings := self.jobs.take(data)):  # a status follows every other change
                self.async_update_listeners()
                self._async_announce(happenings)

    @callback
    def _async_take_status(self, status: Status) -> None:
        earlier, self._compared = self._compared, status
        self.async_set_updated_data(status)
        self._async_announce(service_happenings(earlier, status))
        self._async_announce(swap_happenings(earlier, status))

    @callback
    def _async_announce(self, happenings: Iterable[Happening]) -> None:
        """Call this once the entities are up to date, so that an automation finds them so."""
        for happening in happenings:
            async_dispatcher_send(self.hass, self.happened, happening)
