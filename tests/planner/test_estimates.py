from hostd.core.units import GIB, MIB
from hostd.planner.forecast.estimates import claim_for_peak


def test_a_peak_gets_a_margin():
    assert claim_for_peak(8 * GIB, limit_bytes=100 * GIB) == 10 * GIB
    assert claim_for_peak(4 * MIB, limit_bytes=100 * GIB) == 68 * MIB


def test_the_margin_never_makes_work_that_fitted_impossible():
    assert claim_for_peak(90 * GIB, limit_bytes=100 * GIB) == 100 * GIB
