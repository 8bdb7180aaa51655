from hostd.core.leases import ProcessId
from hostd.core.ledger import Pool
from hostd.core.units import GIB
from hostd.servers.advice import safe_share
from hostd.servers.health import Health
from hostd.servers.protocol import Observation


def pid(number):
    return ProcessId("", number, 0)


def test_a_start_is_timed_from_the_process_not_from_when_it_was_noticed():
    server = Health(start_timeout_s=1200)
    server = server.seeing(pid(1), age_s=1190, now=5000)
    assert (server.state(5005), server.state(5011)) == ("starting", "stuck")


def test_a_loop_of_failing_starts_gets_stuck():
    server, states = Health(start_timeout_s=1200), []
    for now in range(0, 1500, 100):
        server = server.seeing(pid(now), age_s=0, now=now)
        states.append(server.state(now))
        server = server.seeing(None, age_s=0, now=now + 90)
    assert states == ["starting"] * 13 + ["stuck"] * 2


def test_a_restart_after_a_good_run_or_a_long_rest_gets_its_full_time():
    for was_ready, restart_at in [(True, 2001), (False, 9000)]:
        server = Health(start_timeout_s=1200)
        server = server.seeing(pid(1), age_s=2000, now=2000)
        server = server.hearing(Observation() if was_ready else None, now=2000)
        server = server.seeing(pid(2), age_s=0, now=restart_at)
        assert server.state(restart_at + 1000) == "starting"


def test_a_ready_server_that_misses_a_poll_is_not_starting_again():
    server = Health(start_timeout_s=1200)
    server = server.seeing(pid(1), age_s=0, now=0)
    server = server.hearing(Observation(), now=10)
    server = server.hearing(None, now=15)
    assert (server.state(16), server.state(100)) == ("ready", "stuck")


def test_the_suggested_share_leaves_the_floor_and_the_start_up_peak():
    shares = [safe_share(Pool("host", 120 * GIB, None, floor_bytes=floor * GIB), 1 / 6) for floor in (8, 105, 119)]
    assert shares == [0.75, 0.1, None]


def test_a_server_with_no_port_is_ready_once_steady_for_a_minute_and_starts_again_if_it_grows():
    server, states = Health(start_timeout_s=1200), []
    for now, gib in [(0, 1), (59, 1.1), (60, 1.2), (300, 40), (350, 70), (409, 70), (410, 70)]:
        server = server.seeing(pid(1), now, now).holding(round(gib * GIB), now, now).judging_by_growth(now)
        states.append(server.state(now))
    assert states == ["starting", "starting", "ready", "starting", "starting", "starting", "ready"]
