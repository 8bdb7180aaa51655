import pytest

from hostd.daemon.config_file import read_config
from hostd.jobs.kinds import job_kinds
from hostd.jobs.presets.preset import Preset


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "c.yaml").write_text(text)
        return read_config(tmp_path / "c.yaml")

    return load


@pytest.fixture
def request_of(load):
    """Read one preset from YAML, and return what it would ask for."""

    def request_of(text, **params):
        entry = load(f"presets:\n  p: {{{text}}}\n").presets["p"]
        preset = Preset("p", entry, job_kinds()[entry.kind].request_model)
        return preset.request(preset.values_from(params))

    return request_of
