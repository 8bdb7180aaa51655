"""The pages of docs/reference, made from the code."""

from pathlib import Path

from scripts.reference import api, cli, config

FOLDER = Path(__file__).parents[2] / "docs/reference"
PAGES = {"cli.md": cli.page, "config.md": config.page, "api.md": api.page}
