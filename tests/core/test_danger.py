from collections import Counter

import pytest

from hostd.core.claims import HOST, Grant, Rank, card_pool
from hostd.core.danger import Alarm, Sample, assess
from hostd.core.leases import Lease
from hostd.core.ledger import BoxKind, Ledger, Pool, ServiceHolding
from hostd.core.units import GIB


def moment(available_gib, services=(), **jobs):
    """A GB10 on which each job is (claim, use) in GiB. One named `stream` lasts, and one named `lease` is no job."""
    pool = Pool(HOST, 120 * GIB, int(available_gib * GIB), floor_bytes=8 * GIB, critical_bytes=GIB)
    leases = {
        name: Lease(
            name,
            name,
            Grant(Counter({HOST: claim * GIB})),
            Rank(5, 0),
            0,
            "",
            job_id=name * (name != "lease"),
            is_lasting=name == "stream",
        )
        for name, (claim, _) in jobs.items()
    }
    used = {name: Counter({HOST: int(use * GIB)}) for name, (_, use) in jobs.items()}
    return Ledger(BoxKind.UNIFIED, {HOST: pool}, {}, leases, used, tuple(services))


def danger_in(*moments, gap_s=1, dealt_with=(), guarded=()):
    samples = [Sample.of(each, each.pools[HOST].available_bytes, at * gap_s) for at, each in enumerate(moments)]
    stoppable = [key for key in samples[-1].holders if key.kind == "job" or key.id in guarded]
    return assess(samples, moments[-1].pools[HOST], [key for key in stoppable if key.id not in dealt_with])


def judge(*moments, **options):
    danger = danger_in(*moments, **options)
    return danger.alarm, danger.suspect.key.id if danger.must_stop else None


def start(used_gib, share_gib, peak_gib=20):
    used, share, peak = (Counter({HOST: round(gib * GIB)}) for gib in (used_gib, share_gib, peak_gib))
    return [ServiceHolding("chat", used, True, share, peak)]


@pytest.mark.parametrize(
    ("available_gib", "alarm"),
    [(20, Alarm.CALM), (7.5, Alarm.HOLD), (5, Alarm.EVICT), (3.5, Alarm.RELEASE), (2.5, Alarm.STOP)],
)
def test_the_steps_come_in_order_as_a_fall_nears_critical(available_gib, alarm):
    victim = "hog" if alarm is Alarm.STOP else None
    assert judge(moment(available_gib + 1, hog=(1, 9)), moment(available_gib, hog=(1, 10))) == (alarm, victim)


def test_a_fall_too_fast_to_wait_for_is_stopped_above_the_floor():
    assert judge(moment(34, hog=(1, 9)), moment(20, hog=(1, 23))) == (Alarm.STOP, "hog")


def test_a_slow_leak_is_stopped_before_critical():
    assert judge(moment(1.21, leak=(1, 2)), moment(1.2, leak=(1, 2.01))) == (Alarm.STOP, "leak")


@pytest.mark.parametrize("available_gib", [2, 1.1, 0.5])
def test_living_below_the_floor_is_no_danger(available_gib):
    assert judge(*[moment(available_gib, job=(4, 4))] * 3) == (Alarm.CALM, None)


def test_work_that_fills_its_claim_quickly_is_no_danger():
    assert judge(moment(6, encode=(5, 0)), moment(1.1, encode=(5, 4.9))) == (Alarm.CALM, None)


def test_memory_that_comes_back_late_after_a_job_is_no_fall():
    assert judge(moment(2, ended=(30, 30)), moment(2)) == (Alarm.CALM, None)


def test_the_victim_is_the_job_furthest_over_its_claim_and_a_stream_only_when_no_other_is_over():
    jobs = {"big": (50, 50), "over": (1, 3), "further": (10, 15), "stream": (1, 20), "lease": (1, 30)}
    assert judge(moment(4, **jobs), moment(2, **jobs))[1] == "further"
    del jobs["over"], jobs["further"]
    assert judge(moment(4, **jobs), moment(2, **jobs))[1] == "stream"


def test_a_job_within_its_claim_goes_only_at_the_last_moment_of_another_programs_fall_as_in_a_services_start():
    starting = [ServiceHolding("chat", is_starting=True, share=Counter({HOST: 100 * GIB}))]
    jobs = {"job": (8, 7), "stream": (1, 1), "tiny": (0, 0.01)}
    assert judge(moment(5, starting, **jobs), moment(3, starting, **jobs)) == (Alarm.STOP, None)
    assert judge(moment(3.5, starting, **jobs), moment(1.5, starting, **jobs)) == (Alarm.STOP, "job")


def test_a_victim_that_keeps_its_memory_does_not_shield_the_next():
    before, after = (moment(gib, stuck=(1, 30), next=(1, 9 - gib)) for gib in (4, 2))
    assert judge(before, after, dealt_with={"stuck"}) == (Alarm.STOP, "next")


@pytest.mark.parametrize(("share_gib", "alarm"), [(70, Alarm.CALM), (100, Alarm.STOP)])
def test_a_fast_start_is_no_danger_while_the_rest_of_its_share_has_room(share_gib, alarm):
    def starting(available_gib, used_gib):
        used, share = Counter({HOST: used_gib * GIB}), Counter({HOST: share_gib * GIB})
        return moment(available_gib, [ServiceHolding("chat", used, True, share)], slightly_over=(8, 8.1))

    assert judge(starting(36, 44), starting(20, 60))[0] is alarm


def test_the_job_that_causes_the_fall_goes_before_one_that_is_further_over_but_steady():
    before, after = (moment(gib, steady=(1, 30), stream=(1, 9 - gib)) for gib in (4, 2))
    assert judge(before, after) == (Alarm.STOP, "stream")


def test_a_start_that_runs_away_goes_and_no_job_does_in_its_place():
    def at(used_gib):
        return moment(113 - used_gib, start(used_gib, 97), slightly_over=(1, 1.1))

    assert judge(at(97), at(103), guarded=["chat"]) == (Alarm.STOP, None)
    assert judge(at(97), at(103), at(109), guarded=["chat"]) == (Alarm.STOP, "chat")
    assert danger_in(at(97), at(103), at(109), guarded=["chat"]).has_overshot


def test_a_start_may_take_its_peak_at_full_speed_where_that_has_room():
    moments = [moment(113 - used_gib, start(used_gib, 85)) for used_gib in (77, 91, 105)]
    assert judge(*moments, guarded=["chat"]) == (Alarm.CALM, None)


def test_memory_that_the_driver_has_yet_to_report_is_not_held_against_a_start():
    moments = [moment(available_gib, start(71, 108, 13)) for available_gib in (42, 5)]
    assert judge(*moments, guarded=["chat"]) == (Alarm.CALM, None)


def test_a_start_gives_way_to_a_strangers_fall_before_a_job_does_and_is_not_blamed():
    danger = danger_in(*(moment(gib, start(50, 85), job=(8, 7)) for gib in (3.5, 1.5)), guarded=["chat"])
    assert (danger.must_stop, danger.suspect.key.id, danger.has_overshot) == (True, "chat", False)


def test_a_start_on_a_card_has_no_claim_on_the_host_to_pass():
    on_card = [ServiceHolding("chat", Counter({HOST: 3 * GIB}), True, Counter({card_pool(0): 20 * GIB}))]
    danger = danger_in(*(moment(gib, on_card) for gib in (3.5, 1.5)), guarded=["chat"])
    assert (danger.must_stop, danger.has_overshot) == (True, False)
    assert judge(*[moment(1.2, on_card)] * 2, guarded=["chat"]) == (Alarm.CALM, None)


def test_a_job_that_runs_away_is_not_hidden_by_a_start():
    moments = (moment(gib, start(85, 85), hog=(1, 40 - gib)) for gib in (28, 14))
    assert judge(*moments, guarded=["chat"]) == (Alarm.STOP, "hog")


@pytest.mark.parametrize(
    ("used_gib", "guarded", "victim"), [(82, ["chat"], "chat"), (82, [], None), (80, ["chat"], None)]
)
def test_a_serving_server_goes_only_if_it_is_guarded_and_is_what_grows(used_gib, guarded, victim):
    def serving(available_gib, used_gib):
        return moment(available_gib, [ServiceHolding("chat", Counter({HOST: used_gib * GIB}))])

    assert judge(serving(4, 80), serving(2, used_gib), guarded=guarded) == (Alarm.STOP, victim)
