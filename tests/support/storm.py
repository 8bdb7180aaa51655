"""Callers who keep a daemon busy while it is being killed, and note what it acknowledged."""

import shutil
import subprocess
import threading
import time
from collections import Counter
from contextlib import suppress
from itertools import count

from hostd import ConflictError, DaemonUnreachableError, NotFoundError
from tests.support.box import HOSTD, python

# A gpu job fails with 99 if another holds the one slot. Its name's last digit is its exit code.
JOB = 'echo "$0" >> runs; flock --nonblock --conflict-exit-code 99 "$1" sleep "$2" && exit "${0##*-}"'
# It takes a while to save, under a lock that a second run at the same time would find taken.
PREEMPTIBLE = """
exec 9> "lock-$0"
flock --nonblock 9 || { echo "$0" >> overlaps; exit 99; }
echo "$0 ${HOSTD_RESUMING:-0}" >> attempts
trap 'sleep 0.2; exit "$1"' TERM
until [ -e "end-$0" ]; do sleep 0.05; done
echo "$0" >> runs
"""
LEASING = """
import os, time, hostd
while not os.path.exists("calm"):
    try:
        with hostd.lease("block", memory="1MiB"):
            time.sleep(0.05)
    except hostd.DaemonUnreachableError:
        time.sleep(0.1)
time.sleep(3600)  # so that no lease can end merely because its process has
"""
UNCONFIRMED_TTL_S = 4


def insist(call, *arguments, **options):
    """Repeat a call that is safe to repeat, until a daemon answers."""
    give_up_at = time.monotonic() + 60
    while time.monotonic() < give_up_at:
        with suppress(DaemonUnreachableError):
            return call(*arguments, **options)
        time.sleep(0.05)
    raise AssertionError("no daemon came back")


class Callers:
    def __init__(self, box):
        self.acknowledged = {}  # each job's id by its name
        self.cancelled = set()
        self.interrupted = Counter()  # the interruptions that were seen through, by job id
        self.exit_codes = {}  # of `hostd run`, by the job's name
        self.leases_kept = []
        self.habits = [self.submit, self.submit, self.batch, self.run, self.render, self.lease, self.lease_for_a_time]
        self.habits.append(self.interrupt)
        self._box, self._client = box, box.client
        self._numbers, self._calm = count(), threading.Event()
        box.install("ffmpeg", f'#!/bin/sh\necho "$*" >> {box.folder}/encodes\nexec {shutil.which("ffmpeg")} "$@"\n')
        box.spawn(python(LEASING))

    def keep_up(self, habit, random):
        while not self._calm.is_set():
            insist(self._client.status)
            time.sleep(random.uniform(0, 0.2))
            with suppress(DaemonUnreachableError):
                habit(random)

    def calm_down(self):
        (self._box.folder / "calm").touch()
        self._calm.set()

    def submit(self, random):
        first = self._note(self._client.submit(**self._job("submit", random)))
        last = self._note(self._client.submit(**self._job("submit", random), after=[first]))
        if random.random() < 0.4:
            time.sleep(random.uniform(0, 0.3))
            self.cancelled.add(victim := random.choice([first, last]))
            insist(self._client.cancel, victim)
        insist(self._client.wait, last)

    def interrupt(self, random):
        name = f"preemptible{next(self._numbers)}-0"
        in_a_shell = ["sh", "-c", '"$@"; exit', "sh", "sh", "-c", PREEMPTIBLE, name, str(random.choice([0, 1]))]
        try:
            terms = {"name": name, "memory": "16MiB", "cwd": self._box.folder, "preemptible": True}
            last = job_id = self._note(self._client.submit(in_a_shell, **terms))
            with suppress(DaemonUnreachableError):
                last = self._note(self._client.submit(**self._job("submit", random), after=[job_id]))
            for _ in range(random.randint(1, 3)):
                self._interrupt_once(job_id, random)
        finally:
            (self._box.folder / f"end-{name}").touch()  # also for a job whose reply was lost
        insist(self._client.wait, last)

    def _interrupt_once(self, job_id, random):
        before = insist(self._client.job, job_id)["interruptions"]
        while (job := insist(self._client.job, job_id))["interruptions"] == before:
            assert not job["outcome"], job
            time.sleep(random.uniform(0, 0.3))
            if not job["detail"]:  # which says that it is stopping
                with suppress(ConflictError, DaemonUnreachableError):
                    self._client.interrupt(job_id)
        self.interrupted[job_id] += 1

    def batch(self, random):
        *units, assembly = (self._job("batch", random) for _ in range(3))
        batch = self._client.batch(units, assembly)
        for job in (*batch["units"], batch["assembly"]):
            self._note(job)
        insist(self._client.wait, batch["assembly"]["id"])

    def run(self, random):
        job = self._job("run", random)
        options = ["--name", job["name"], "--memory", job["memory"], *["--gpu"] * job["gpu"]]
        caller = self._box.spawn([HOSTD, "run", *options, "--", *job["command"]], stderr=subprocess.DEVNULL)
        self.exit_codes[job["name"]] = caller.wait()

    def render(self, _random):
        name = f"render{next(self._numbers)}-0"
        spec = {"output": f"{name}.mp4", "size": "160x90", "scenes": [{"color": "red", "duration": 0.2}]}
        insist(self._client.wait, self._note(self._client.render(spec, cwd=self._box.folder, name=name)))

    def lease(self, random):
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as holder:
            self._keep(self._client.acquire("with a process", memory="1MiB", pid=holder.pid), random)

    def lease_for_a_time(self, random):
        """Only its ttl ends a lease whose reply was lost, so it starts with a short one."""
        lease = self._client.acquire("with no process", memory="1MiB", ttl=UNCONFIRMED_TTL_S)
        try:
            insist(self._client.renew, lease["id"], ttl="1h")
        except NotFoundError:
            assert time.time() >= lease["expires_at"], "an acknowledged lease was lost"
            return
        self._keep(lease, random)
        with suppress(NotFoundError):  # an earlier try may have lost only its reply
            insist(self._client.release, lease["id"])

    def _keep(self, lease, random):
        time.sleep(random.uniform(0, 0.5))
        assert lease["id"] in [each["id"] for each in insist(self._box.leases)], "an acknowledged lease was lost"
        self.leases_kept.append(lease["id"])

    def _job(self, way, random):
        name, is_gpu = f"{way}{next(self._numbers)}-{random.choice([0, 0, 0, 3])}", random.random() < 0.3
        command = ["sh", "-c", JOB, name, "gpu" if is_gpu else "job-" + name, f"{random.uniform(0, 0.3):.2f}"]
        return {"command": command, "name": name, "memory": "16MiB", "gpu": is_gpu, "cwd": str(self._box.folder)}

    def _note(self, job):
        self.acknowledged[job["name"]] = job["id"]
        return job["id"]
