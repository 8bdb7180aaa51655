from hostd.store.database import Store
from hostd.store.samples import samples_of_the_day, save_sample

HOUR_S = 3600


def test_samples_are_kept_for_a_day_and_outlast_the_daemon(tmp_path):
    store = Store(tmp_path / "db")
    for hour in (0, 2, 25):
        save_sample(store, {"at": hour * HOUR_S})
    store.close()
    store = Store(tmp_path / "db")
    hours = {now: [each["at"] / HOUR_S for each in samples_of_the_day(store, now * HOUR_S)] for now in (3, 25, 27)}
    assert hours == {3: [2], 25: [2, 25], 27: [25]}
