import pytest

from hostd.core.jobs import Peak
from hostd.core.units import GIB
from hostd.planner.forecast.durations import Forecast
from hostd.planner.forecast.like_jobs import Example, Features, forecast_duration, forecast_peak

SCRIPT = Features("command", "train.py")


def test_a_job_with_no_estimate_and_no_like_job_is_unknown():
    assert forecast_duration(SCRIPT, [Example(Features("command", "other.py"), 60)]) is None


def test_the_estimate_is_a_prior_that_runs_outweigh():
    guessed = Features("command", "train.py", estimate_s=600)
    never, once, often = (forecast_duration(guessed, [Example(SCRIPT, 2400)] * runs).typical_s for runs in (0, 1, 10))
    assert (never, once) == pytest.approx((600, 1200))
    assert 1800 < often < 2400


def test_a_changed_estimate_scales_the_runs_that_had_another():
    runs = [Example(Features("command", "train.py", estimate_s=100), 100)] * 5
    assert forecast_duration(Features("command", "train.py", estimate_s=1000), runs).typical_s == pytest.approx(1000)


def test_a_new_job_is_scaled_from_others_of_its_kind_by_effort():
    runs = [Example(Features("image", "a", effort=20), 40), Example(Features("render", "b", effort=20), 9000)]
    assert forecast_duration(Features("image", "c", effort=50), runs).typical_s == pytest.approx(100)


def test_caution_follows_how_much_the_runs_differ():
    steady = forecast_duration(SCRIPT, [Example(SCRIPT, 100)] * 6)
    erratic = forecast_duration(SCRIPT, [Example(SCRIPT, 50), Example(SCRIPT, 200)] * 3)
    assert 100 < steady.cautious_s() < 125 < 250 < erratic.cautious_s()


@pytest.mark.parametrize("elapsed_s", [0, 90, 100, 150, 10**7])
def test_work_that_is_still_running_always_has_time_left(elapsed_s):
    forecast = Forecast(100)
    assert max(0, 100 - elapsed_s) <= forecast.expected_s(elapsed_s) <= forecast.cautious_s(elapsed_s)
    assert forecast.expected_s(elapsed_s) > 0


def test_a_peak_follows_the_trend_with_bulk_but_not_far_past_what_was_seen():
    runs = [Example(Features("image", bulk=bulk), 1, Peak((2 + bulk) * GIB)) for bulk in (4, 8, 12)]
    unseen = Example(Features("image", bulk=6), 1, Peak(90 * GIB, is_whole=False))
    assert forecast_peak(Features("image", bulk=20), [unseen, *runs]) == Peak(22 * GIB)
    assert forecast_peak(Features("image", bulk=25), runs) is None
    assert forecast_peak(Features("image", bulk=6), runs[:2]) is None
