from collections import Counter

from hostd.core.units import MIB
from hostd.daemon import history
from hostd.store.database import Store
from tests.support.box import until


def test_a_short_peak_stays_in_the_history_after_it_has_passed(box):
    def promised():
        return [sample["promised_bytes"] for sample in box.request("GET", "/v1/history").body["samples"]]

    lease = box.start().client.acquire("flux", memory="4GiB")
    until(lambda: promised() == [lease["memory_bytes"]])
    box.client.release(lease["id"])
    assert promised() == [lease["memory_bytes"]]
