"""hostd's figures against those of real models, and against the caches that real servers allocated."""

import json
from pathlib import Path

import pytest

from hostd.core.ledger import BoxKind
from hostd.core.units import GIB
from hostd.daemon.admission.model_fit import judge_model
from hostd.models.attention.in_config import attention_in_config
from hostd.models.attention.in_gguf import attention_in_gguf
from hostd.models.estimate import estimate
from hostd.models.model import ModelQuery, Weights, find_weights
from hostd.planner.snapshot import Snapshot
from hostd.servers.model_sizes import serving_of
from hostd.servers.protocol import Wish
from tests.support.models import write_gguf, write_language_model, write_sparse
from tests.support.world import World

DATA = Path(__file__).parents[1] / "data"


def rows(name):
    return json.loads((DATA / name).read_text())


@pytest.mark.parametrize("case", rows("models.json")["cases"], ids=lambda case: case["name"])
def test_a_model_that_owners_run(tmp_path, case):
    if "config" in case:
        write_language_model(tmp_path, case["config"], case["weights_bytes"])
    if "gguf" in case:
        write_gguf(tmp_path / "m.gguf", case["architecture"], case["gguf"], case["weights_bytes"])
    if "parts" in case:
        (tmp_path / "model_index.json").write_text(json.dumps(dict.fromkeys(case["parts"], ())))
    for name, (size_bytes, dtype) in case.get("files", {}).items():
        write_sparse(tmp_path / name, size_bytes, dtype)
    gb10 = Snapshot(World(total_gib=122, floor=8, others=9, kind=BoxKind.UNIFIED, gpu=1).ledger, [])

    fit = judge_model(find_weights(ModelQuery(str(tmp_path))), Wish(case["context"]), gb10)

    kv, weights, overhead = ((fit["model"][f"{part}_bytes"] or 0) / GIB for part in ("kv_cache", "weights", "overhead"))
    low, high = case.get("tolerance", (0.8, 1.25))
    assert low <= {"kv": kv, "weights": weights, "rest": weights + overhead}[case["measure"]] / case["true_gib"] <= high
    assert fit["verdict"] == "now" or not case.get("must_fit")


@pytest.mark.parametrize("form", ["given", "saved"])
@pytest.mark.parametrize("run", rows("caches/transformers.json"), ids=lambda run: run["given"]["model_type"])
def test_the_cache_that_transformers_allocated(run, form):
    attention = attention_in_config(run[form])
    assert attention.kv_cache_bytes(run["tokens"]) == pytest.approx(run["cache_bytes"], rel=0.1)
    assert not attention.doubts


@pytest.mark.parametrize(
    "run", rows("caches/llama-server.json"), ids=lambda run: f"{run['architecture']} {run['flags']}"
)
def test_the_cache_that_llama_server_allocated(run):
    name = run["architecture"]
    attention = attention_in_gguf({"general.architecture": name} | {f"{name}.{k}": v for k, v in run["keys"].items()})
    serving = serving_of(["llama-server", "-m", "m.gguf", *run["flags"].split()], {})
    needs = estimate(Weights("m", ["m"], 0, "gguf", attention, []), serving, uses_gpu=False)
    assert needs.kv_cache_bytes == pytest.approx(run["cache_bytes"], rel=0.1)
    assert not attention.doubts
