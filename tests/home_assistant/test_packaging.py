"""What HACS and hassfest ask of the files, and that the copy of the API's shapes is true."""

import inspect
import json
import re
import typing
from pathlib import Path

import yaml
from homeassistant.helpers.service import async_get_all_descriptions
from homeassistant.setup import async_setup_component
from PIL import Image

import hostd
from custom_components.hostd import replies as copied
from custom_components.hostd.const import DEFAULT_PORT
from custom_components.hostd.happenings import EVENT_TYPES
from hostd import replies
from hostd.api.announce import SERVICE_TYPE
from hostd.config import Config

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "custom_components/hostd"
SOURCE = "\n".join(path.read_text() for path in FOLDER.glob("*.py"))
MANIFEST, WORDS, ICONS = (
    json.loads((FOLDER / name).read_text()) for name in ("manifest.json", "translations/en.json", "icons.json")
)


def test_hacs_finds_what_it_needs_and_the_folder_stands_alone():
    assert {"version", "documentation", "issue_tracker", "codeowners"} <= MANIFEST.keys()
    assert list(MANIFEST) == ["domain", "name", *sorted(list(MANIFEST)[2:])]
    assert json.loads((ROOT / "hacs.json").read_text())["name"] == MANIFEST["name"]
    with Image.open(FOLDER / "brand/icon.png") as icon:
        assert icon.size == (256, 256)
    assert not re.search(r"^\s*(from|import) hostd\b", SOURCE, re.MULTILINE)


def test_it_agrees_with_the_daemon():
    assert (MANIFEST["version"], MANIFEST["zeroconf"]) == (hostd.__version__, [SERVICE_TYPE])
    assert Config().listen.port == DEFAULT_PORT
    for name, shape in inspect.getmembers(copied, typing.is_typeddict):
        real = getattr(replies, {"Gpu": "Device"}.get(name, name))
        assert shape.__required_keys__ | shape.__optional_keys__ <= real.__required_keys__, name
    assert set(typing.get_args(replies.ServiceState)) <= WORDS["entity"]["sensor"]["service_state"]["state"].keys()


def test_every_entity_and_event_has_its_words_and_icon():
    named = {(platform, key) for platform, keys in WORDS["entity"].items() for key in keys if "name" in keys[key]}
    assert named == {(platform, key) for platform, keys in ICONS["entity"].items() for key in keys}
    known = {key for keys in (*WORDS["entity"].values(), WORDS["exceptions"]) for key in keys}
    assert set(re.findall(r'(?:translation_key=|_size\(|_translated\(\w+, )"(\w+)"', SOURCE)) <= known
    for topic, types in EVENT_TYPES.items():
        assert list(WORDS["entity"]["event"][topic]["state_attributes"]["event_type"]["state"]) == types


async def test_every_action_and_field_is_described(hass, enable_custom_integrations):
    assert await async_setup_component(hass, "hostd", {})
    actions, described = hass.services.async_services_for_domain("hostd"), await async_get_all_descriptions(hass)
    assert actions.keys() == WORDS["services"].keys() == ICONS["services"].keys()
    assert actions.keys() == yaml.safe_load((FOLDER / "services.yaml").read_text()).keys()
    for name, action in actions.items():
        fields = set(map(str, action.schema.schema))
        assert fields == described["hostd"][name]["fields"].keys() == WORDS["services"][name]["fields"].keys()
