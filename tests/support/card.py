"""A stand-in card whose memory is whatever live processes say that they hold, so that lending needs no real memory."""

from hostd.core.units import GIB
from tests.support.tally import Tally, held_by_pid

CARD_GIB = 24


class Card:
    def __init__(self, box, nvml):
        self._nvml = nvml
        self._folder = box.folder / "card"
        self._folder.mkdir()
        box.env["CARD"] = str(self._folder)
        self._tally = Tally(self._folder, self._add_up)

    def close(self):
        self._tally.close()

    def _add_up(self):
        held = held_by_pid(self._folder)
        self._nvml.set_processes(held)
        self._nvml.be_a_card(CARD_GIB * GIB, sum(held.values()))
