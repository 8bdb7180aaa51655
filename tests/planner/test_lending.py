from dataclasses import replace

from hostd.core.claims import HOST
from hostd.core.reasons import KeptForService, MemoryHeld, WaitsForQuiet
from hostd.core.units import GIB
from hostd.planner.day.plan import plan_day
from hostd.planner.forecast.demand import learn_demand
from hostd.planner.snapshot import ServiceStanding
from hostd.planner.waiter import Start
from tests.support.timed_world import DAY, HOUR, MIDNIGHT, MINUTE, TimedWorld, habit, requests_between
from tests.support.world import host

BY_DAY = habit((8, 22))


def beside_chat(at=0, **terms):
    """Chat takes 70 GiB, and leaves 20."""
    world = TimedWorld(at)
    world.lendable("chat", 70, **terms)
    return world


def test_a_loan_for_a_job_of_unknown_length_is_called_a_guess():
    world = beside_chat(at=12 * 60, demand=BY_DAY)
    world.submit("finetune", 80)
    world.settle()
    assert " (a guess), and is planned for 22:15" in str(world.reasons["finetune"])


def test_a_job_waits_for_the_night_and_says_so():
    world = beside_chat(at=12 * 60, demand=BY_DAY)
    world.submit("finetune", 80, 120)
    world.submit("small", 15, 30)
    world.settle()
    assert list(world.starts) == ["small"]
    assert str(world.reasons["finetune"]) == (
        "needs chat's memory for up to 2h46m, and is planned for 22:15, when chat should be idle"
    )
    world.run(until=26 * 60)
    assert world.loans == [["chat", 22 * 60 + 15, 24 * 60 + 17]]


def test_a_job_gets_its_loan_once_memory_that_was_in_use_is_seen_to_be_the_services():
    """A reading that is taken while a service allocates credits it with too little."""
    world = TimedWorld(others=69)
    world.lendable("chat", 1, demand=BY_DAY)
    world.submit("finetune", 80, 120)
    world.settle()
    assert world.expected("finetune") is None
    world.others = 0
    world.lendable("chat", 70, demand=BY_DAY)
    world.settle()
    assert list(world.starts) == ["finetune"]


def test_a_loan_must_last_for_the_jobs_whole_run():
    world = beside_chat(at=6 * 60, demand=BY_DAY)
    world.submit("long", 80, 150, priority=9)
    world.submit("short", 80, 30)
    world.run()
    assert world.starts == {"short": 6 * 60, "long": 22 * 60 + 15}


def test_a_deadline_settles_for_a_loan_that_fits_a_typical_run():
    careful, pressed = (beside_chat(at=6 * 60, demand=BY_DAY) for _ in range(2))
    careful.submit("job", 80, 95)
    pressed.submit("job", 80, 95, due=9 * 60)
    careful.run()
    pressed.run()
    assert (careful.starts["job"], pressed.starts["job"]) == (22 * 60 + 15, 6 * 60)


def test_the_owners_hours_overrule_the_curve_in_local_time():
    world = beside_chat(at=9 * 60, demand=habit((0, 24)), hours=[(23 * HOUR, 2 * HOUR)])
    world.submit("job", 80, 60)
    assert plan_day(replace(world.snapshot(), utc_offset_s=2 * HOUR)).loans[0].start_at == MIDNIGHT + 21 * HOUR


def test_a_service_that_is_never_quiet_is_never_lent_and_the_reason_names_the_remedy():
    world = beside_chat(demand=habit((0, 24)))
    world.submit("job", 80, 10)
    world.run(until=2 * 24 * 60)
    assert not world.loans
    assert "name more hours for lending it" in str(world.reasons["job"])


def test_a_job_that_no_loan_would_help_causes_none():
    world = beside_chat(demand=BY_DAY)
    world.serve("embeddings", used=15)
    world.submit("job", 80, 10)
    world.settle()
    assert not world.loans
    assert isinstance(world.reasons["job"], MemoryHeld)


def test_with_no_history_only_a_job_that_cannot_otherwise_run_gets_a_loan_once_the_service_is_idle():
    world = beside_chat(after_idle_s=5 * MINUTE)
    world.submit("first", 15, 60)
    world.submit("second", 15, 60)
    world.run()
    assert not world.loans
    world.request("chat")
    world.submit("large", 30, takes=10)
    world.run(until=200)
    assert world.loans == [["chat", 125, 137]]


def test_a_job_does_not_wait_on_a_plain_lease_that_may_never_end():
    world = beside_chat()
    world.submit("notebook", 15)
    world.tick()
    world.leases["notebook"] = replace(world.leases["notebook"], job_id=None)
    world.submit("job", 15, 10)
    world.settle()
    assert "job" in world.starts


def test_a_late_job_that_only_just_fits_the_night_still_runs():
    world = beside_chat(at=12 * 60, demand=BY_DAY)
    world.submit("job", 80, 9 * 60, due=13 * 60)
    world.run()
    assert world.starts["job"] == 22 * 60 + 15


def test_a_short_history_keeps_clear_of_the_hours_in_which_it_saw_any_request():
    now = MIDNIGHT + 9 * HOUR
    world = beside_chat(at=9 * 60, demand=learn_demand([now - DAY + 20 * MINUTE, now - 600], now - DAY, now))
    world.submit("large", 30, 30)
    world.run()
    assert world.starts["large"] == 9 * 60 + 40


def test_ten_images_cost_one_swap():
    world = beside_chat(keep_s=2 * MINUTE)
    for number in range(10):
        world.submit(f"image {number}", 30, 1)
        world.run(until=2 * (number + 1))
    world.run(until=60)
    assert world.loans == [["chat", 0, 21]]


def test_lent_memory_is_only_for_what_the_plan_puts_on_it():
    world = beside_chat()
    world.submit("image", 30, 10)
    world.settle()
    world.submit("too much", 25, may_wait=False)
    world.submit("beside", 20, may_wait=False)
    world.submit("one more", 1, may_wait=False)
    assert world.tick() == ["beside"]
    assert world.reasons["too much"] == KeptForService("chat", HOST, 5 * GIB)


def test_a_request_ends_the_loan_after_the_running_job_and_ahead_of_the_queue():
    world = beside_chat(demand=BY_DAY, after_idle_s=5 * MINUTE)
    world.submit("running", 80, 10)
    world.submit("queued", 80, 10, priority=4)
    world.run(until=5)
    world.request("chat")
    world.run()
    assert [loan[1:] for loan in world.loans] == [[0, 10], [15, None]]
    assert isinstance(world.reasons["queued"], WaitsForQuiet)


def test_the_claim_that_wakes_a_service_goes_first_and_may_have_its_memory():
    world = beside_chat()
    world.submit("image", 80, 1)
    world.run(until=1.5)
    world.request("chat")
    world.submit("urgent", 30, 1, priority=10)
    world.submit("wake", 70, priority=1)
    world.waiters["wake"] = replace(world.waiters["wake"], growth=Start("chat", host(70)))
    world.standings["chat"] = ServiceStanding(is_released=True)
    assert world.tick() == ["wake"]


def test_the_last_swap_is_saved_for_the_window_that_gains_most():
    world = beside_chat(at=11 * 60, demand=habit((8, 12), (14, 22)), swap_limit=1)
    world.submit("short", 80, 20)
    world.submit("long", 80, 240)
    world.run()
    assert [loan[1] for loan in world.loans] == [22 * 60 + 15]
    assert world.ends.keys() == {"short", "long"}


def test_a_swap_is_allowed_again_a_day_after_it_was_used():
    world = beside_chat(swap_limit=2, swapped_at=[MIDNIGHT - 20 * HOUR, MIDNIGHT - HOUR])
    world.submit("job", 80, 10)
    world.run()
    assert world.starts["job"] == 4 * 60


def test_with_no_swap_to_spare_a_loan_lasts_until_the_service_must_wake():
    world = beside_chat(demand=BY_DAY, swap_limit=1, wake_s=5 * MINUTE)
    world.submit("job", 80, 10)
    world.run(until=12 * 60)
    assert world.loans == [["chat", 0, 7 * 60 + 40]]


def test_only_the_service_that_is_needed_is_lent():
    world = TimedWorld()
    world.lendable("chat", 40, demand=BY_DAY, wake_s=120)
    world.lendable("images", 40, demand=BY_DAY, wake_s=10)
    world.submit("job", 45, 10)
    world.run()
    assert [loan[0] for loan in world.loans] == ["images"]


def test_nothing_is_lent_while_a_service_starts():
    world = beside_chat()
    world.serve("other", used=1, share=5, starting=True)
    world.submit("job", 30, 10)
    assert plan_day(world.snapshot()).lend == []


def quiet_hours(demand, day):
    start = MIDNIGHT + day * DAY
    spans = demand.quiet((start, start + DAY))
    return {hour for hour in range(24) if any(a <= start + (hour + 0.5) * HOUR < b for a, b in spans)}


def test_the_curve_tells_a_weekend_from_a_working_day_and_ignores_a_stray():
    weekend = [day for day in range(-14, 0) if day % 7 < 2]
    working = [day for day in range(-14, 0) if day not in weekend]
    requests = requests_between((10, 16), days=weekend) + requests_between((18, 22), days=working)
    demand = learn_demand([*requests, MIDNIGHT - 3 * DAY + 3.5 * HOUR], MIDNIGHT - 14 * DAY, MIDNIGHT)
    assert set(range(24)) - quiet_hours(demand, day=1) == set(range(10, 16))
    assert set(range(24)) - quiet_hours(demand, day=4) == set(range(18, 22))


def test_one_request_every_day_is_a_habit():
    demand = learn_demand([MIDNIGHT + day * DAY + 3.5 * HOUR for day in range(-14, 0)], MIDNIGHT - 14 * DAY, MIDNIGHT)
    assert set(range(24)) - quiet_hours(demand, day=0) == {3}
