import json
import os
import subprocess

import pytest

from hostd.core.units import MIB
from hostd.errors import InvalidRequestError
from hostd.weights.files import find_weights
from hostd.weights.readahead import read_ahead
from tests.support.box import until


def lay_out(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(b"w" * 10)


def found(model, folder):
    return [str(file.relative_to(folder)) for file in find_weights(model).files]


def test_shards_come_in_natural_order_and_other_formats_are_left_out(tmp_path):
    lay_out(tmp_path, "m-10.safetensors", "m-2.safetensors", "pytorch_model.bin", "original/model.pth")
    assert found(tmp_path, tmp_path) == ["m-2.safetensors", "m-10.safetensors"]
    assert find_weights(tmp_path).size_bytes == 20


def test_an_index_decides_which_shards_count(tmp_path):
    lay_out(tmp_path, "a.safetensors", "consolidated.safetensors")
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": {"x": "a.safetensors", "y": "a.safetensors"}}))
    assert found(tmp_path, tmp_path) == ["a.safetensors"]
    (tmp_path / "a.safetensors").unlink()
    with pytest.raises(InvalidRequestError, match=r"a\.safetensors: No such file"):
        find_weights(tmp_path)


def test_a_diffusers_pipeline_is_its_parts(tmp_path):
    lay_out(tmp_path, "model_index.json", "all-in-one.safetensors", "unet/u.safetensors", "vae/v.bin")
    assert found(tmp_path, tmp_path) == ["unet/u.safetensors", "vae/v.bin"]


def test_one_split_of_a_gguf_stands_for_all(tmp_path):
    lay_out(tmp_path, "m-00001-of-00002.gguf", "m-00002-of-00002.gguf", "other.gguf")
    assert found(tmp_path / "m-00001-of-00002.gguf", tmp_path) == ["m-00001-of-00002.gguf", "m-00002-of-00002.gguf"]


def test_a_folder_with_no_weights_says_so(tmp_path):
    with pytest.raises(InvalidRequestError, match="holds no safetensors"):
        find_weights(tmp_path)


def cached_mib(file):
    return int(subprocess.check_output(["fincore", "--bytes", "--noheadings", "--output", "RES", file])) / MIB


@pytest.fixture
def cold_shards(tmp_path):
    shards = [tmp_path / f"model-{number}.safetensors" for number in (1, 2)]
    for shard in shards:
        with shard.open("wb") as file:
            file.write(os.urandom(40 * MIB))
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    if any(map(cached_mib, shards)):
        pytest.skip("the temporary folder is in memory, so nothing there is ever cold")
    return shards


def test_a_model_sizes_the_claim_and_is_read_beside_a_loader_that_never_touches_it(box, cold_shards):
    job_id = box.start().cli("submit", "--model", cold_shards[0].parent, "--gpu", "--", "sleep", "600").stdout.strip()
    assert box.client.job(job_id)["memory_bytes"] == (80 * 1.2 + 512) * MIB
    until(lambda: list(map(cached_mib, cold_shards)) == [40, 40])


def test_reading_goes_in_order_and_stops_when_there_is_no_room(cold_shards):
    turns = iter([True, True])
    for reader in read_ahead(cold_shards, has_room=lambda: next(turns, False)):
        reader.join()
    assert cached_mib(cold_shards[0]) >= 32
    assert cached_mib(cold_shards[1]) == 0
