import socket

from tests.support.media import make_clip
from tests.support.nvenc import Nvenc

_receiver = socket.socket(type=socket.SOCK_DGRAM)  # of the page's stream


def prepare(reader):
    _receiver.bind(("127.0.0.1", 5004))
    make_clip(reader.home / "in.mp4")
    Nvenc(reader.box).will("open OpenEncodeSessionEx failed: out of memory (10): (no details)", "ok")
