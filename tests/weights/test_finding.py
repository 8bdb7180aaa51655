import json
import os
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostd.errors import InvalidRequestError
from hostd.machine.containers.calls import engine_call
from hostd.models.model import ModelQuery, find_weights
from tests.support.models import move_to_hub_cache, write_gguf, write_model, write_shard


def lay_out(folder, *names):
    for name in names:
        (write_gguf if name.endswith(".gguf") else write_shard)(folder / name)


def found(model, within, **query):
    return [os.path.relpath(file, within) for file in find_weights(ModelQuery(str(model), **query)).files]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("m-10.safetensors m-2.safetensors pytorch_model.bin original/m.pth", "m-2.safetensors m-10.safetensors"),
        ("model.safetensors consolidated.safetensors ._model.safetensors", "model.safetensors"),
        ("pytorch_model.bin training_args.bin optimizer.pt", "pytorch_model.bin"),
        (
            "mmproj.gguf m-00002-of-00002.gguf m-00001-of-00002.gguf",
            "m-00001-of-00002.gguf m-00002-of-00002.gguf mmproj.gguf",
        ),
    ],
)
def test_only_what_a_loader_reads_counts_and_in_its_order(tmp_path, names, expected):
    lay_out(tmp_path, *names.split())
    assert found(tmp_path, tmp_path) == expected.split()


def test_an_index_decides_which_shards_count_and_a_choice_narrows_them(tmp_path):
    shards = write_model(tmp_path, 4)
    lay_out(tmp_path, "consolidated.safetensors")
    weights = find_weights(ModelQuery(str(tmp_path)))
    assert (weights.files, weights.size_bytes) == (list(map(str, shards)), sum(each.stat().st_size for each in shards))
    assert found(tmp_path, tmp_path, shards=["4", "*00002-of*"]) == [shards[1].name, shards[3].name]
    with pytest.raises(InvalidRequestError, match="no shard '5'; give a number from 1 to 4"):
        found(tmp_path, tmp_path, shards=["5"])


def test_a_diffusers_pipeline_is_the_parts_that_it_names_less_their_variants(tmp_path):
    unet, vae = "unet/diffusion_pytorch_model.safetensors", "vae/diffusion_pytorch_model.bin"
    lay_out(tmp_path, "all-in-one.safetensors", unet, unet.replace(".", ".fp16."), vae, "vae_1_0/v.safetensors")
    (tmp_path / "model_index.json").write_text(json.dumps({"_class_name": "X", "unet": [], "vae": [], "scheduler": []}))
    assert found(tmp_path, tmp_path) == [unet, vae]


def test_one_split_of_a_gguf_stands_for_all_and_a_folder_of_several_models_says_which_it_took(tmp_path):
    splits = ["m-00001-of-00002.gguf", "m-00002-of-00002.gguf"]
    lay_out(tmp_path, *splits, "other.gguf")
    assert found(tmp_path / splits[1], tmp_path) == found(tmp_path, tmp_path) == splits
    assert "holds 2 GGUF models" in find_weights(ModelQuery(str(tmp_path))).notes[0]


@pytest.mark.parametrize(
    ("variable", "cache"), [("HF_HUB_CACHE", "."), ("HF_HOME", "hub"), ("XDG_CACHE_HOME", "huggingface/hub")]
)
def test_a_hugging_face_id_is_found_where_its_own_library_finds_it(tmp_path, monkeypatch, variable, cache):
    from huggingface_hub import try_to_load_from_cache

    for each in ("HF_HUB_CACHE", "HF_HOME"):
        monkeypatch.delenv(each, raising=False)
    shards = write_model(tmp_path / "m", 2)
    move_to_hub_cache(tmp_path / "m", tmp_path / cache, "org/name")
    theirs = [try_to_load_from_cache("org/name", each.name, tmp_path / cache) for each in shards]
    assert find_weights(ModelQuery("org/name", stores={variable: str(tmp_path)})).files == theirs
    with pytest.raises(InvalidRequestError, match=r"no model 'org/other'.*downloads nothing"):
        find_weights(ModelQuery("org/other", stores={variable: str(tmp_path)}))


def test_a_tag_picks_a_quantisation_from_the_hub_cache(tmp_path):
    lay_out(tmp_path / "m", "m-Q4_K_M.gguf", "m-Q8_0.gguf")
    snapshot = move_to_hub_cache(tmp_path / "m", tmp_path, "org/name")
    assert found("org/name:q4_k_m", snapshot, stores={"HF_HUB_CACHE": str(tmp_path)}) == ["m-Q4_K_M.gguf"]


@pytest.mark.parametrize(
    ("name", "manifest"),
    [
        ("chat", "registry.ollama.ai/library/chat/latest"),
        ("me/chat3.1:8b", "registry.ollama.ai/me/chat3.1/8b"),
        ("hf.co/org/chat:Q4_0", "hf.co/org/chat/Q4_0"),
    ],
)
def test_an_ollama_name_is_its_weight_layers(tmp_path, name, manifest):
    write_gguf(tmp_path / "blobs/sha256-a")
    layers = [
        {"mediaType": f"application/vnd.ollama.image.{kind}", "digest": f"sha256:{blob}"}
        for kind, blob in (("model", "a"), ("license", "b"))
    ]
    (tmp_path / "manifests" / manifest).parent.mkdir(parents=True)
    (tmp_path / "manifests" / manifest).write_text(json.dumps({"layers": layers}))
    weights = find_weights(ModelQuery(name, stores={"OLLAMA_MODELS": str(tmp_path)}))
    assert (weights.files, weights.format) == ([str(tmp_path / "blobs/sha256-a")], "gguf")


@pytest.mark.parametrize(
    "option",
    [
        "-v {}:/models:ro",
        "--volume={}:/models/",
        "-itv{}:/models",
        "--mount type=bind,src={},dst=/models",
        "-v .:/models",
    ],
)
def test_a_containers_path_is_mapped_to_the_hosts(tmp_path, option):
    lay_out(tmp_path, "a/m.safetensors")
    volumes = engine_call(f"docker run -v /tmp:/ {option.format(tmp_path)} -v named:/models/a image".split()).volumes
    assert found("/models/a", tmp_path, cwd=str(tmp_path), volumes=volumes) == ["a/m.safetensors"]


def cut(file, keep):
    file.write_bytes(file.read_bytes()[:keep])


def overwrite(file, offset, number):
    with file.open("r+b") as opened:
        os.pwrite(opened.fileno(), struct.pack("<Q", number), offset)


def dangle(file):
    file.unlink()
    file.symlink_to("../../blobs/gone")


@pytest.mark.parametrize("suffix", ["safetensors", "gguf"])
@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda file: cut(file, -1), "is truncated"),
        (lambda file: cut(file, 5), "is truncated"),
        (lambda file: cut(file, 0), "is empty"),
        (lambda file: file.unlink(), "No such file"),
        (lambda file: file.write_text("version https://git-lfs.github.com/spec/v1\nsize 5\n"), "git lfs pull"),
        (dangle, "is a link to ../../blobs/gone, which is missing"),
        (lambda file: overwrite(file, 8 if file.suffix == ".gguf" else 0, 2**63), "9,223,372,036,854,775,808"),
        (lambda file: (file.unlink(), os.mkfifo(file)), "is not a file"),
    ],
)
def test_a_damaged_shard_is_named(tmp_path, suffix, damage, said):
    lay_out(tmp_path, f"m-00001-of-00002.{suffix}", f"m-00002-of-00002.{suffix}")
    damage(shard := tmp_path / f"m-00002-of-00002.{suffix}")
    with pytest.raises(InvalidRequestError) as refusal:
        found(tmp_path, tmp_path)
    assert str(shard) in str(refusal.value)
    assert said in str(refusal.value)


def test_other_broken_folders_say_what_is_wrong(tmp_path):
    with pytest.raises(InvalidRequestError, match="holds no safetensors"):
        found(tmp_path, tmp_path)
    (tmp_path / "pytorch_model.bin").write_bytes(b"PK\3\4 and no more")
    with pytest.raises(InvalidRequestError, match=r"pytorch_model\.bin is truncated"):
        found(tmp_path, tmp_path)
    write_model(tmp_path, 1)
    (tmp_path / "model.safetensors.index.json").write_text("<html>")
    with pytest.raises(InvalidRequestError, match=r"index\.json is not an index"):
        found(tmp_path, tmp_path)


@pytest.mark.parametrize("name", ["m.gguf", "m.safetensors"])
def test_no_corruption_of_a_header_gets_past_as_another_error(tmp_path, name):
    lay_out(tmp_path, name)
    whole = (tmp_path / name).read_bytes()

    @given(st.integers(0, 400), st.binary(min_size=1, max_size=8))
    def check(offset, noise):
        (tmp_path / name).write_bytes(whole[:offset] + noise + whole[offset + len(noise) :])
        try:
            outcome = found(tmp_path, tmp_path)[0]
        except InvalidRequestError as error:
            outcome = str(error)
        assert name in outcome

    check()
