from contextlib import closing
from dataclasses import replace
from itertools import product
from math import inf

import pytest

from hostd.core.claims import Claim, Rank
from hostd.core.jobs import Ending, Job, Outcome, State, Work
from hostd.store.database import Store
from hostd.store.job_search import JobSearch


def job_number(job_id):
    number = int(job_id)
    job = Job(job_id, "command", f"name {number % 2}", Rank(5, 0), Work(["true"], Claim(), "given", "/"))
    return job if number % 5 == 0 else job.ended(Ending(list(Outcome)[number % 3]), at=number * 7 % 30)


@pytest.mark.parametrize("order", ["id", "end"])
def test_every_mix_of_filters_agrees_with_reading_all_jobs(tmp_path, order):
    def place(job):
        end = inf if job.finished_at is None else job.finished_at
        return (end if order == "end" else 0, int(job.id))

    with closing(Store(tmp_path / "db")) as store:
        with store.transaction(survives_power_cut=False):
            jobs = [store.add_job(job_number) for _ in range(40)]
        outcomes = [(), (Outcome.FAILED, Outcome.CANCELLED)]
        choices = ([None, 20, 33], [None, *State], [None, "name 1"], outcomes, [None, 14], [None, "ME 0"])
        for before, state, name, outcomes, since, text in product(*choices):
            expected = [
                job
                for job in sorted(jobs, key=place, reverse=True)
                if (before is None or place(job) < place(jobs[before - 1]))
                and state in (None, job.state)
                and name in (None, job.name)
                and (not outcomes or job.outcome in outcomes)
                and (since is None or job.finished_at is None or job.finished_at >= since)
                and (text is None or text.lower() in job.name)
            ]
            assert store.newest_jobs(4, before, JobSearch(state, name, outcomes, since, text, order)) == expected[:4]


def test_a_search_takes_its_text_as_text_in_any_case_or_as_an_id(tmp_path):
    names = ["a%b", "a_b", "a*b", "a?b", "a[x]b", "a^b", "axb", "a' OR ''='", "Été", "straße", "视频"]
    with closing(Store(tmp_path / "db")) as store:
        for name in names:
            store.add_job(lambda job_id, name=name: replace(job_number(job_id), name=name))

        def found(text):
            return [job.name for job in store.newest_jobs(20, None, JobSearch(text=text))]

        assert [found(name) for name in names] == [[name] for name in names]
        assert [found(text) for text in ("éTÉ", "AßE", "频", "#2", "1")] == [
            ["Été"],
            ["straße"],
            ["视频"],
            ["a_b"],
            ["a%b"],
        ]
