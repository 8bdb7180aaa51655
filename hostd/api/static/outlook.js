// What changes with no event: when each job should start and end, and how high a running job's memory has been.

import { call } from "./api.js";

/** Bring these up to date in `jobs`, and return the plan. A job that had an event meanwhile is newer as it is. */
export async function refreshOutlook(jobs) {
  const asked = new Map(jobs);
  const revise = (job) => jobs.has(job.id) && jobs.get(job.id) === asked.get(job.id) && jobs.set(job.id, job);
  const plan = await call("GET", "v1/plan");
  for (const planned of plan.jobs) {
    if (planned.state === "queued") revise({ ...asked.get(planned.id), ...timesOf(planned) });
  }
  (await call("GET", "v1/jobs?state=running&limit=1000")).jobs.forEach(revise);
  return plan;
}

const timesOf = (planned) => ({
  expected_start_at: planned.start_at,
  expected_end_at: planned.end_at,
  start_is_guess: planned.start_is_guess,
});
