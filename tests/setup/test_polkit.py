"""The polkit rule that `hostd setup` writes for system units."""

from pathlib import Path

from hostd.config import Config
from hostd.setup.polkit import rule_text


def test_the_rule_is_the_manuals_and_lets_the_guard_kill_a_unit():
    config = Config.model_validate({"services": {"chat": {"kind": "vllm", "url": "http://[::1]:8000", "unit": "vllm"}}})
    _comment, rule = rule_text("OWNER", config).split("\n", 1)
    assert '["start", "stop", "restart", "kill"]' in rule
    assert rule in (Path(__file__).parents[2] / "docs/launchers.md").read_text()
