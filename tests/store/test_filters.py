from contextlib import closing
from itertools import product

from hostd.core.claims import Claim, Rank
from hostd.core.jobs import Ending, Job, Outcome, State, Work
from hostd.store.database import Store


def job_number(job_id):
    number = int(job_id)
    job = Job(job_id, "command", f"name {number % 2}", Rank(5, 0), Work(["true"], Claim(), "given", "/"))
    return job if number % 5 == 0 else job.ended(Ending(list(Outcome)[number % 3]), at=number * 7 % 30)


def test_every_mix_of_filters_agrees_with_reading_all_jobs(tmp_path):
    with closing(Store(tmp_path / "db")) as store:
        with store.transaction(survives_power_cut=False):
            jobs = [store.add_job(job_number) for _ in range(30)]
        choices = ([None, 20], [None, *State], [None, "name 1"], [(), (Outcome.FAILED, Outcome.CANCELLED)], [None, 14])
        for before, state, name, outcomes, since in product(*choices):
            expected = [
                job
                for job in reversed(jobs)
                if (before is None or int(job.id) < before)
                and state in (None, job.state)
                and name in (None, job.name)
                and (not outcomes or job.outcome in outcomes)
                and (since is None or job.finished_at is None or job.finished_at >= since)
            ]
            assert store.newest_jobs(4, before, state, name=name, outcomes=outcomes, since=since) == expected[:4]
