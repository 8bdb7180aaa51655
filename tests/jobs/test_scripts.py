import shlex

import pytest

from hostd.jobs.scripts import identity_of, name_of


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("python train.py --data other.py", "train.py"),
        (".venv/bin/python3.12 -u -X faulthandler -W ignore scripts/train", "train"),
        ("python -m lm_eval --tasks x.py", "lm_eval"),
        ("python -m torch.distributed.run --nproc 2 train.py", "train.py"),
        ("python -c 'import x' data.py", "python"),
        ("accelerate launch --config_file a.yaml sft.py", "sft.py"),
        ("env A=b.py nice -n 5 uv run python -u tune.py", "tune.py"),
        ("bash -eu -o pipefail night.sh", "night.sh"),
        ("bash -lc 'source env.sh; cd x && A=1 exec python train.py | tee log'", "train.py"),
        ("sh -c 'sleep 1'", "sh"),
        ("docker run --rm -v /a.py:/b.py nvcr.io/nvidia/pytorch:25.09 python train.py", "train.py"),
        ("docker run --rm nvcr.io/nvidia/pytorch:25.09", "pytorch:25.09"),
        ("docker compose up", "docker"),
        ("cp a.py b.py", "cp"),
        ("python", "python"),
        ("sh -c", "sh"),
    ],
)
def test_a_job_is_named_for_its_script(command, name):
    assert name_of(shlex.split(command)) == name


@pytest.mark.parametrize(
    ("one", "other", "are_alike"),
    [
        ("python train.py --lr 1", "python train.py --lr 2 --seed 3", True),
        ("python train.py", "python eval.py", False),
        ("python -c 'a()' 1", "python -c 'a()' 2", True),
        ("sh -c 'a'", "sh -c 'b'", False),
        ("./tool train -n 1", "./tool train -n 2", True),
        ("./tool train", "./tool list", False),
        ("nice make", "nice ls", False),
        ("docker run -e A=1 image --lr 1", "docker run -e A=2 image --lr 2", True),
        ("docker run one python a.py", "docker run other python a.py", False),
        ("docker compose -f a up", "docker compose -f b up", False),
    ],
)
def test_commands_are_alike_when_only_their_arguments_differ(one, other, are_alike):
    first, second = (identity_of(shlex.split(each)) for each in (one, other))
    assert (first is not None and first == second) == are_alike
