from hostd.store.database import Store
from hostd.store.samples import samples_of_the_day, save_sample

HOUR_S = 3600


def test_samples_are_kept_for_a_day_and_outlast_the_daemon(tmp_path):
    store = Store(tmp_path / "db")
    for hour in (0, 2, 25):
        save_sample(store, {"at": hour * HOUR_S, "since": hour * HOUR_S})
    store.close()
    store = Store(tmp_path / "db")
    hours = {now: [each["at"] / HOUR_S for each in samples_of_the_day(store, now * HOUR_S)] for now in (3, 25, 27)}
    assert hours == {3: [2], 25: [2, 25], 27: [25]}


def test_the_samples_of_0_2_0_get_spans_that_meet(tmp_path):
    store = Store(tmp_path / "db")
    for at in (1000, 1120):  # the start of one minute, and the end of the next
        store.execute("INSERT INTO memory_samples VALUES (?, ?)", at, f'{{"at": {at}}}')
    first, second = samples_of_the_day(store, 2000)
    assert first["since"] < first["at"] < second["since"] <= first["until"] < second["at"] < second["until"]
