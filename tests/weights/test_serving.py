"""A server's flags in an estimate, and the commands and entries that `fit` gives back."""

import asyncio
import json
import shlex
from dataclasses import replace

import pytest
import yaml

from hostd.config.services import ServiceConfig
from hostd.core.claims import HOST
from hostd.core.ledger import BoxKind
from hostd.core.units import GIB, parse_tokens
from hostd.daemon.admission.model_fit import judge_model
from hostd.daemon.admission.together import judge_together
from hostd.errors import InvalidRequestError
from hostd.models.model import ModelQuery, find_weights
from hostd.planner.snapshot import Snapshot
from hostd.servers.entries import completed, has_no_address
from hostd.servers.model_sizes import served, serving_of
from hostd.servers.protocol import Wish
from tests.support.models import LLAMA, LLAMA_GGUF, write_gguf, write_language_model, write_sparse
from tests.support.world import World

GEMMA = LLAMA | {"model_type": "gemma3_text", "head_dim": 128, "sliding_window": 1024}


def box_of(total_gib):
    return Snapshot(World(total_gib, floor=10, kind=BoxKind.UNIFIED, gpu=1).ledger, [])


@pytest.fixture
def find(tmp_path):
    """Each model has 1 GiB of cache for 8192 tokens, and a draft a quarter of that."""
    write_gguf(tmp_path / "m.gguf", "llama", LLAMA_GGUF, 8 * GIB)
    write_gguf(tmp_path / "draft.gguf", "llama", LLAMA_GGUF | {"block_count": 8}, GIB)
    write_language_model(tmp_path / "m", LLAMA, 8 * GIB)
    write_language_model(tmp_path / "draft", LLAMA | {"num_hidden_layers": 8}, GIB)
    write_language_model(tmp_path / "wide", LLAMA, 16 * GIB, "F32")
    write_language_model(tmp_path / "gemma", GEMMA, 8 * GIB)
    return lambda name: find_weights(ModelQuery(name, str(tmp_path)))


def under(command, model, find, env=None):
    async def found(name):
        return find(name)

    return asyncio.run(served(find(model), serving_of(command, env or {}), found))


@pytest.mark.parametrize(
    ("command", "model", "weights_gib", "cache_gib"),
    [
        ("llama-server -m m.gguf -c 0", "m.gguf", 8, 16),
        ("llama-server -m m.gguf -c 8192 -md draft.gguf -ctk f32 -ctv f32", "m.gguf", 9, 2.25),
        ("llama-server -m m.gguf -c 8192 --model-draft gone.gguf", "m.gguf", 8, 1),
        ("docker run -e LLAMA_ARG_CTX_SIZE=16384 ghcr.io/ggml-org/llama.cpp:server -m m.gguf", "m.gguf", 8, 2),
        ("sh -c 'exec llama-server -m m.gguf -c 16384'", "m.gguf", 8, 2),
        ("llama-cli -m m.gguf -c 16384", "m.gguf", 8, 2),
        ("vllm serve m", "m", 8, 16),
        ("vllm serve m --max_model_len=32K --kv-cache-dtype fp8_e4m3", "m", 8, 2),
        ("vllm serve m --kv-cache-memory-bytes 3G", "m", 8, 3),
        ("""vllm serve m --max-model-len 8K -sc '{"method": "eagle3", "model": "draft"}'""", "m", 9, 1.25),
        ("vllm serve m --max-model-len 8K --speculative-config.model draft", "m", 9, 1.25),
        ("""vllm serve m --max-model-len 8K -sc '{"method": "mtp", "model": "m"}'""", "m", 8, 1),
        ("vllm serve gemma --max-model-len 8K --disable-hybrid-kv-cache-manager", "gemma", 8, 1),
        ("vllm serve wide --max-model-len 8K", "wide", 8, 1),
        ("vllm serve wide --max-model-len 8K --dtype float32", "wide", 16, 1),
        ("python train.py", "wide", 16, 1),
        ("sglang serve m --context-length 8192 --speculative-draft-model-path draft", "m", 9, 1.25),
    ],
)
def test_a_servers_flags_count(find, command, model, weights_gib, cache_gib):
    needs = under(shlex.split(command), model, find).estimate(uses_gpu=True)
    assert (round(needs.weights_bytes / GIB), needs.kv_cache_bytes / GIB) == (weights_gib, cache_gib)


def test_a_server_that_would_shorten_its_context_is_not_sized_past_the_box(find):
    def size_gib(flags, total_gib):
        return under(["llama-server", *flags.split()], "m.gguf", find).size_bytes(box_of(total_gib).ledger) / GIB

    assert size_gib("", 100) == size_gib("-c 0", 30) == size_gib("--fit off", 30) > 24
    assert 19 < size_gib("", 30) < 20
    assert size_gib("", 15) == size_gib("-c 4096", 15)


@pytest.mark.parametrize(("on_demand", "room_gib"), [(False, 20), (True, 25)])
def test_it_is_cut_down_to_the_room_beside_a_server_that_stays(find, on_demand, room_gib):
    world, model = World(100, floor=10), under(["llama-server"], "m.gguf", find)
    world.serve("chat", used=70)
    world.services["chat"] = replace(world.services["chat"], is_on_demand=on_demand)
    size_bytes = model.size_bytes(world.ledger, "coder")
    assert size_bytes / GIB == pytest.approx(room_gib, abs=1)
    assert on_demand or size_bytes <= world.ledger.grantable_bytes(HOST)

    world.serve("coder", used=2, share=size_bytes / GIB, starting=True)
    assert model.size_bytes(world.ledger, "coder") == size_bytes


def test_vllm_needs_a_page_of_a_recurrent_state_for_each_sequence(find, tmp_path):
    write_language_model(tmp_path / "next", {"model_type": "qwen3_next"}, 40 * GIB)
    few, many = (
        under(f"vllm serve next --max-model-len 8192 {flags}".split(), "next", find).estimate(uses_gpu=True).total_bytes
        for flags in ("--max-num-seqs 4", "")
    )
    assert many - few > 6 * GIB  # 256 sequences, by 12 layers in a group, by 2 MiB


@pytest.mark.parametrize("model", ["m", "gemma", "m.gguf"])
@pytest.mark.parametrize("wish", [Wish(), Wish(32768, parallel=4), Wish(200_000)])
def test_the_entry_that_fit_gives_is_valid_and_covers_what_its_command_needs(find, model, wish):
    fit = judge_model(find(model), wish, box_of(100))
    launch = fit["model"]["launch"]
    entry = completed(ServiceConfig(**launch["service"]))
    assert (entry.kind, has_no_address(entry)) == (launch["server"], False)
    needed_bytes = under(entry.command, model, find).estimate(uses_gpu=True).total_bytes
    assert needed_bytes <= fit["memory_bytes"] <= launch["size_bytes"] < fit["memory_bytes"] + GIB


def test_a_kv_type_must_be_one_of_its_servers(find):
    fit = judge_model(find("m"), Wish(kv_type="fp8"), box_of(100))["model"]
    assert (fit["kv_cache_bytes"], "--kv-cache-dtype fp8" in shlex.join(fit["launch"]["command"])) == (GIB // 2, True)
    with pytest.raises(InvalidRequestError, match="no KV type 'fp8'; give one of f32"):
        judge_model(find("m.gguf"), Wish(kv_type="fp8"), box_of(100))


@pytest.mark.parametrize(("size_gib", "verdict"), [(8, "now"), (80, "unknown"), (95, "never")])
@pytest.mark.parametrize("config", [LLAMA | {"model_type": "novel"}, {"model_type": "novel"}])
def test_only_its_weights_make_it_never_for_a_layout_in_doubt(find, tmp_path, config, size_gib, verdict):
    write_language_model(tmp_path / "novel", config, size_gib * GIB)
    fit = judge_model(find("novel"), Wish(131072), box_of(100))
    assert (fit["verdict"], "never" in fit["message"]) == (verdict, verdict == "never")
    assert "does not know" in fit["model"]["notes"][0]


def test_the_largest_groups_that_fit_leave_room_for_a_start_of_vllm(find, tmp_path):
    for name, size_gib in (("a", 50), ("b", 35), ("c", 28), ("huge", 200)):
        write_gguf(tmp_path / f"{name}.gguf", "llama", LLAMA_GGUF, size_gib * GIB)
    write_language_model(tmp_path / "c", LLAMA, 28 * GIB)

    def groups(*names):
        return judge_together([judge_model(find(name), Wish(), box_of(100)) for name in names], box_of(100))["together"]

    assert groups("a.gguf", "b.gguf", "c.gguf", "huge.gguf") == [[0, 2], [1, 2]]
    assert groups("a.gguf", "b.gguf", "c") == [[1, 2], [0]]


def test_a_description_stands_for_its_folder_and_other_text_is_refused(find, tmp_path):
    assert find("m/config.json") == find("m")
    (tmp_path / "m/README.md").write_text("# A model\n")
    with pytest.raises(InvalidRequestError, match=r"README\.md holds text, not weights"):
        find("m/README.md")
    (tmp_path / "m/model.safetensors").unlink()
    with pytest.raises(InvalidRequestError, match="only describes a model, and has no weights beside it"):
        find("m/config.json")


def test_a_diffusion_model_with_two_transformers_in_its_own_layout(find, tmp_path):
    for name in ("vae.pth", "t5.pth", *(f"{each}_noise_model/diffusion_pytorch_model.safetensors" for each in "ab")):
        write_sparse(tmp_path / "wan" / name, GIB)
    assert find("wan").size_bytes // GIB == 4


@pytest.mark.parametrize(("text", "tokens"), [("8192", 8192), ("32k", 32768), ("128K", 131072), ("1.5m", 3 * 2**19)])
def test_a_context_as_people_write_it(text, tokens):
    assert parse_tokens(text) == tokens


@pytest.mark.parametrize("text", ["", "0", "-1", "1.5", "32kb", "9999999m", "lots"])
def test_what_is_no_context(text):
    with pytest.raises(ValueError, match="like 8192 or 32k"):
        parse_tokens(text)


@pytest.mark.long
def test_what_fit_prints_can_be_pasted_and_a_job_claims_its_commands_share(paper, box):
    odd = write_language_model(box.folder / "it's a: [model]", LLAMA, 15 * GIB)
    write_gguf(box.folder / "Coder-Q4_K_M.gguf", "llama", LLAMA_GGUF, 20 * GIB)
    box.start()

    shown = box.cli("fit", odd, "--context", "32k").stdout
    command = shlex.split(next(line for line in shown.splitlines() if line.startswith("vllm")))
    assert command[:7] == ["vllm", "serve", str(odd), "--gpu-memory-utilization", "0.18", "--max-model-len", "32768"]

    shown = box.cli("fit", odd, "Coder-Q4_K_M.gguf").stdout
    assert shown.startswith("Both can be loaded together.")
    services = yaml.safe_load(shown[shown.index("services:") :])["services"]
    assert {name: completed(ServiceConfig(**entry)).kind for name, entry in services.items()} == {
        "it-s-a-model": "vllm",
        "coder-q4-k-m": "llamacpp",
    }

    box.install("vllm", "true")
    job = json.loads(box.cli("submit", "--json", "--gpu", "--model", odd, "--", *command).stdout)
    assert job["memory_bytes"] == pytest.approx(0.18 * 121.7 * GIB, rel=0.01)
