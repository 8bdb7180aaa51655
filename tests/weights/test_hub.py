"""A model that has not been downloaded, through the real huggingface_hub and a server on loopback."""

import json
from dataclasses import replace

import pytest
from huggingface_hub import constants

from hostd.core.units import GIB, MIB
from hostd.errors import InvalidRequestError
from hostd.models.hub import find_on_hub
from hostd.models.model import ModelQuery, find_weights
from hostd.models.stores import hub_id
from tests.support.box import free_port
from tests.support.hub import serve_hub
from tests.support.models import LLAMA, LLAMA_GGUF, move_to_hub_cache, write_gguf, write_language_model, write_sparse


@pytest.fixture
def hub(tmp_path):
    with serve_hub(tmp_path / "hub") as served:
        write_language_model(served.folder / "org/chat", LLAMA, 15 * GIB)
        yield served


@pytest.fixture
def point_at(monkeypatch, hub, tmp_path):
    """huggingface_hub read its settings as it was imported."""

    def point(url):
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")

    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "token"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.delenv("HF_TOKEN", raising=False)
    point(hub.url)
    return point


def look_up(name):
    return find_on_hub(ModelQuery(name), *hub_id(name))


def write_quantisations(folder):
    sizes_gib = {"m-Q4_K_M": 5, "m-Q8_0": 9, "mmproj-F16": 1, "imatrix": 1}
    sizes_gib |= {f"BF16/m-BF16-0000{part}-of-00002": 70 for part in (1, 2)}
    for name, size_gib in sizes_gib.items():
        write_gguf(folder / f"{name}.gguf", "llama", LLAMA_GGUF, size_gib * GIB)


@pytest.mark.usefixtures("point_at")
@pytest.mark.parametrize(("name", "is_mirror"), [("org/chat", True), ("org/video", False)])
def test_it_is_described_as_it_would_be_once_downloaded(hub, name, is_mirror):
    hub.is_mirror = is_mirror
    write_sparse(hub.folder / "org/chat/consolidated.safetensors", 15 * GIB)
    video = hub.folder / "org/video"
    shard = write_sparse(video / "transformer/diffusion_pytorch_model-00001-of-00001.safetensors", 50 * GIB, "F32")
    (shard.parent / "diffusion_pytorch_model.safetensors.index.json").write_text(
        json.dumps({"weight_map": {"w": shard.name}})
    )
    write_sparse(video / "vae/diffusion_pytorch_model.bin", GIB)
    (video / "model_index.json").write_text(json.dumps({"transformer": [], "vae": [], "_class_name": "X"}))

    remote, local = look_up(name), find_weights(ModelQuery(str(hub.folder / name)))

    assert [str(hub.folder / each) for each in remote.files] == local.files
    assert replace(remote, path=local.path, files=local.files, name=None, is_downloaded=True) == local
    assert hub.sent_bytes < MIB


@pytest.mark.usefixtures("point_at")
def test_a_tag_picks_a_quantisation_and_a_wrong_one_gets_the_list(hub):
    write_quantisations(hub.folder / "org/gguf")
    picked = [look_up(f"org/gguf{tag}") for tag in ("", ":q8_0", ":BF16")]
    assert [(each.name, each.size_bytes // GIB) for each in picked] == [
        ("org/gguf:Q4_K_M", 6),
        ("org/gguf:Q8_0", 10),
        ("org/gguf:BF16", 141),
    ]
    with pytest.raises(InvalidRequestError, match=r"no quantisation 'Q2_K'; it has Q4_K_M, Q8_0, BF16$"):
        look_up("org/gguf:Q2_K")


def test_each_failure_gets_its_cause(hub, point_at, monkeypatch):
    def cause(name="org/chat"):
        with pytest.raises(InvalidRequestError) as refusal:
            look_up(name)
        return str(refusal.value)

    assert "was not found on Hugging Face; check the name" in cause("org/typo")
    (hub.folder / "org/empty").mkdir()
    assert "holds no safetensors" in cause("org/empty")
    write_sparse(hub.folder / "org/cut/model.safetensors", GIB).write_bytes(b"\xff" * 64)
    assert "org/cut/model.safetensors on Hugging Face claims a header" in cause("org/cut")
    hub.tokens["org/chat"] = "hf_right"
    assert f"is gated on Hugging Face; accept its terms at {hub.url}/org/chat and then run 'hf auth login'" in cause()
    hub.answer = (503, b"busy")
    assert "answered 503" in cause()
    hub.answer = (200, b"<html>Sign in to the Wi-Fi")
    assert "does not answer as Hugging Face does" in cause()
    point_at(nowhere := f"http://127.0.0.1:{free_port()}")
    assert f"cannot reach {nowhere}" in cause()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert "offline mode is on" in cause()


@pytest.mark.parametrize("name", ["models/chat.gguf", "./org/chat", "/org/chat", "a/b/c", "chat", "m/config.json"])
def test_what_looks_like_a_path_is_not_sent_there(name):
    assert hub_id(name) is None


@pytest.mark.long
def test_fit_asks_with_the_callers_settings_and_stores_nothing(box, hub):
    write_quantisations(hub.folder / "org/gguf")
    hub.tokens["org/chat"], home = "hf_right", box.folder / "hf"
    (config_only := box.folder / "config-only").mkdir()
    (config_only / "config.json").write_text(json.dumps(LLAMA))
    move_to_hub_cache(config_only, home / "hub", "org/chat")
    before = set((home / "hub").rglob("*"))
    box.start()

    def fit(*words, **variables):
        return box.cli("fit", *words, env=box.env | {"HF_ENDPOINT": hub.url, "HF_HOME": str(home)} | variables)

    assert "offline mode" in fit("org/chat", HF_HUB_OFFLINE="1").stderr
    assert hub.paths == []
    shown = fit("org/chat", "--context", "32k", HF_TOKEN="hf_right").stdout
    assert "15.0 GiB (safetensors, llama, 1 file, not downloaded)" in shown
    assert "KV cache 4.0 GiB for 32768 tokens" in shown
    compared = json.loads(fit("org/gguf", "--json").stdout)["model"]["quantisations"]
    assert [(each["tag"], each["weights_bytes"] // GIB) for each in compared] == [
        ("Q4_K_M", 6),
        ("Q8_0", 10),
        ("BF16", 141),
    ]
    assert set((home / "hub").rglob("*")) == before
    assert "hf_right" not in box.daemon_log()
