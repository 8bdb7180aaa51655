import shutil

import pytest

from tests.support.media import SUBTITLES, make_clip
from tests.support.nvenc import Nvenc


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("media") / "in.mp4"
    make_clip(path)
    return path


@pytest.fixture
def studio(box, clip):
    """A box whose folder holds in.mp4 and subs.srt, and where NVENC fails for real even if there is a GPU."""
    shutil.copy(clip, box.folder)
    (box.folder / "subs.srt").write_text(SUBTITLES)
    box.env["CUDA_VISIBLE_DEVICES"] = ""
    return box


@pytest.fixture
def nvenc(studio):
    return Nvenc(studio)
