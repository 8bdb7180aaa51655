"""Home Assistant beside a real daemon."""

import asyncio
import socket

from homeassistant.const import CONF_TOKEN, CONF_URL, EVENT_STATE_CHANGED
from homeassistant.core import callback
from homeassistant.util import slugify
from pytest_homeassistant_custom_component.common import MockConfigEntry

from tests.support.box import free_port, until_exists

BOX = slugify(socket.gethostname())  # how the box's entity ids begin

WAIT = {"kind": "command", "command": until_exists("go"), "memory": "16MiB"}
VIDEO = {
    "kind": "render",
    "spec": {"output": "out.mp4", "size": "320x240", "scenes": [{"color": "navy", "duration": 0.2}]},
}


async def eventually(condition):
    """Return the condition's first true value, while Home Assistant runs."""
    async with asyncio.timeout(30):
        while not (value := condition()):
            await asyncio.sleep(0.02)
    return value


class Home:
    def __init__(self, hass, box):
        self.hass = hass
        self.box = box
        self.port = free_port()  # fixed, so that a restarted daemon is found again
        self.entry = None
        self._events = []
        box.env["CUDA_VISIBLE_DEVICES"] = ""  # NVENC fails for real, even where there is a GPU
        hass.bus.async_listen(EVENT_STATE_CHANGED, self._note_event)

    def start_box(self, **config):
        self.box.start(listen=f"127.0.0.1:{self.port}", **config)
        return self.access()

    def access(self):
        return {CONF_URL: f"http://127.0.0.1:{self.port}", CONF_TOKEN: (self.box.state / "token").read_text().strip()}

    async def add_box(self, **data):
        status = self.box.client.status()
        self.entry = MockConfigEntry(domain="hostd", title="spark", unique_id=status["id"], data=self.access() | data)
        self.entry.add_to_hass(self.hass)
        await self.hass.config_entries.async_setup(self.entry.entry_id)
        await self.hass.async_block_till_done()

    async def start(self, **config):
        self.start_box(**config)
        await self.add_box()

    def state(self, entity_id):
        state = self.hass.states.get(entity_id)
        return state and state.state

    async def sees(self, entity_id, state):
        await eventually(lambda: self.state(entity_id) == state)
        return self.hass.states.get(entity_id)

    def events(self, topic, **wanted):
        fired = (attributes for entity_id, attributes in self._events if entity_id == f"event.{BOX}_{topic}")
        return [attributes for attributes in fired if wanted.items() <= attributes.items()]

    async def hears(self, topic, **wanted):
        return (await eventually(lambda: self.events(topic, **wanted)))[0]

    async def act(self, action, **data):
        return await self.hass.services.async_call("hostd", action, data, blocking=True, return_response=True)

    async def use(self, entity_id, action):
        await self.hass.services.async_call(entity_id.partition(".")[0], action, {"entity_id": entity_id}, True)

    @callback
    def _note_event(self, change):
        """As for an automation, coming back from being unavailable is no event."""
        states = change.data["old_state"], change.data["new_state"]
        if all(state and state.state != "unavailable" for state in states):
            self._events.append((change.data["entity_id"], states[1].attributes))
