"""Adding a box by hand or from its announcement, and changing its address or token."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, override

import probatio
from yarl import URL

from homeassistant.config_entries import ConfigEntry, ConfigFlow, ConfigFlowResult
from homeassistant.const import CONF_TOKEN, CONF_URL
from homeassistant.helpers.selector import TextSelector, TextSelectorConfig, TextSelectorType
from homeassistant.helpers.service_info.zeroconf import ZeroconfServiceInfo
from homeassistant.util.network import is_ipv6_address

from .api import HostdAuthError, HostdConnectionError, HostdError, HostdUnprovedError
from .const import CONF_ANNOUNCED, DEFAULT_PORT, DOMAIN
from .coordinator import client_for
from .replies import Status

_SECRET = TextSelector(TextSelectorConfig(type=TextSelectorType.PASSWORD))
_TOKEN_FORM = probatio.Schema({probatio.Required(CONF_TOKEN): _SECRET})
_USER_FORM = probatio.Schema({probatio.Required(CONF_URL): TextSelector(), probatio.Required(CONF_TOKEN): _SECRET})
_RECONFIGURE_FORM = probatio.Schema(
    {probatio.Required(CONF_URL): TextSelector(), probatio.Optional(CONF_TOKEN): _SECRET}
)


def url_from(typed: str) -> str | None:
    """Read `spark`, `spark:7411` or a whole URL, such as a proxy's."""
    typed = typed.strip()
    with suppress(ValueError):
        url = URL(typed if "://" in typed else f"http://{f'[{typed}]' if is_ipv6_address(typed) else typed}")
        if "://" not in typed and url.explicit_port is None:
            url = url.with_port(DEFAULT_PORT)
        if url.scheme in ("http", "https") and url.host and url.host.split() == [url.host] and "@" not in url.authority:
            return str(url.with_query(None).with_fragment(None)).rstrip("/")
    return None


class HostdConfigFlow(ConfigFlow, domain=DOMAIN):
    """Every step tries the address and token before it keeps them."""

    VERSION = 1

    _announced: dict[str, Any]
    _errors: dict[str, str] | None = None

    @override
    async def async_step_user(self, user_input: dict[str, Any] | None = None) -> ConfigFlowResult:
        """Ask for the address and the token."""
        if user_input is not None and (found := await self._async_try(user_input)):
            return await self._async_create(*found)
        form = self.add_suggested_values_to_schema(_USER_FORM, user_input)
        return self.async_show_form(step_id="user", data_schema=form, errors=self._errors)

    @override
    async def async_step_zeroconf(self, discovery_info: ZeroconfServiceInfo) -> ConfigFlowResult:
        """Offer a new box, or follow a known one to its new address."""
        if not (box_id := discovery_info.properties.get("id")) or not discovery_info.port:
            return self.async_abort(reason="unsupported")
        url = str(URL.build(scheme="http", host=discovery_info.host, port=discovery_info.port))
        self._announced = {CONF_URL: url, CONF_ANNOUNCED: True}
        entry = await self.async_set_unique_id(box_id)
        # An address that works stays, be it a name or a proxy's: anything on the LAN can make an announcement.
        has_moved = (
            entry is not None
            and entry.data.get(CONF_URL, url) != url
            and not await self._async_answers(entry.data)
            and await self._async_answers({**entry.data, **self._announced})
        )
        self._abort_if_unique_id_configured(updates=self._announced if has_moved else None)
        self.context["title_placeholders"] = {"name": discovery_info.properties.get("name") or discovery_info.host}
        return await self.async_step_zeroconf_confirm()

    async def async_step_zeroconf_confirm(self, user_input: dict[str, Any] | None = None) -> ConfigFlowResult:
        """Ask for the token of a box that announced itself."""
        if user_input is not None and (found := await self._async_try(self._announced | user_input)):
            return await self._async_create(*found)
        return self._show_token_form("zeroconf_confirm", self._announced[CONF_URL])

    async def async_step_reauth(self, entry_data: Mapping[str, Any]) -> ConfigFlowResult:
        """Start over when the token stops working."""
        return await self.async_step_reauth_confirm()

    async def async_step_reauth_confirm(self, user_input: dict[str, Any] | None = None) -> ConfigFlowResult:
        """Ask for a new token."""
        entry = self._get_reauth_entry()
        if user_input is not None and (found := await self._async_try({**entry.data, **user_input})):
            return await self._async_update(entry, *found)
        return self._show_token_form("reauth_confirm", entry.data[CONF_URL])

    async def async_step_reconfigure(self, user_input: dict[str, Any] | None = None) -> ConfigFlowResult:
        """Ask for a new address. The token stays unless one is given."""
        entry = self._get_reconfigure_entry()
        if user_input is not None:
            given = {key: value for key, value in user_input.items() if value}
            # The user vouches for a new address, which may be a name or a proxy's, and so cannot be proved.
            is_same = url_from(given.get(CONF_URL, entry.data[CONF_URL])) == entry.data[CONF_URL]
            kept = entry.data if is_same else {CONF_TOKEN: entry.data[CONF_TOKEN]}
            if found := await self._async_try({**kept, **given}):
                return await self._async_update(entry, *found)
        form = self.add_suggested_values_to_schema(_RECONFIGURE_FORM, user_input or {CONF_URL: entry.data[CONF_URL]})
        return self.async_show_form(step_id="reconfigure", data_schema=form, errors=self._errors)

    def _show_token_form(self, step_id: str, url: str) -> ConfigFlowResult:
        placeholders = {"name": self.context["title_placeholders"]["name"], "url": url}
        return self.async_show_form(
            step_id=step_id, data_schema=_TOKEN_FORM, errors=self._errors, description_placeholders=placeholders
        )

    async def _async_create(self, data: dict[str, Any], status: Status) -> ConfigFlowResult:
        await self.async_set_unique_id(status["id"], raise_on_progress=False)
        self._abort_if_unique_id_configured()
        return self.async_create_entry(title=status["name"], data=data)

    async def _async_update(self, entry: ConfigEntry, data: dict[str, Any], status: Status) -> ConfigFlowResult:
        await self.async_set_unique_id(status["id"], raise_on_progress=False)
        self._abort_if_unique_id_mismatch(reason="another_box")
        return self.async_update_reload_and_abort(entry, data=data)

    async def _async_try(self, typed: Mapping[str, Any]) -> tuple[dict[str, Any], Status] | None:
        """Return the entry's data and the box's status, or set the form's errors."""
        if (url := url_from(typed[CONF_URL])) is None:
            self._errors = {CONF_URL: "invalid_url"}
            return None
        data = {**typed, CONF_URL: url, CONF_TOKEN: typed[CONF_TOKEN].strip()}
        try:
            return data, await client_for(self.hass, data).status()
        except HostdAuthError:
            self._errors = {CONF_TOKEN: "invalid_auth"}
        except HostdConnectionError:
            self._errors = {"base": "cannot_connect"}
        except HostdUnprovedError:
            self._errors = {"base": "unproved"}
        except HostdError:
            self._errors = {"base": "unsupported"}
        return None

    async def _async_answers(self, data: Mapping[str, Any]) -> bool:
        with suppress(HostdError):
            return (await client_for(self.hass, data).status())["id"] == self.unique_id
        return False
