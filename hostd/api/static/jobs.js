// The queue, and what any list says of a job.

import { now, path } from "./api.js";
import { box, jobsIn } from "./box.js";
import { h } from "./dom.js";
import { duration, joined, moment, percent, sentence, size, sizeWithGpu, times, useLines } from "./format.js";
import { lastLine } from "./last-line.js";
import { action, badge, button, card, empty, meter } from "./parts.js";

export const FAILURES = ["failed", "stopped", "lost"]; // the outcomes that nobody asked for
const QUEUE_ROWS = 25;

let shownRows = QUEUE_ROWS;

export const expectedStart = (job) => moment(job.expected_start_at) + (job.start_is_guess ? " (a guess)" : "");

export const jobLink = (job) => `#job=${job.id}`;

/** Return the attempt that made an encode give up the GPU, if it did. */
export const fallbackOf = (job) =>
  !job.encoder?.includes("nvenc") &&
  job.attempts.find((each) => each.cause && (each.is_test || each.cause !== "other"));

export function queueView() {
  const running = jobsIn("running").sort((a, b) => a.started_at - b.started_at);
  const waiting = jobsIn("queued").sort((a, b) => b.priority - a.priority || a.queued_at - b.queued_at);
  const jobs = [...running, ...waiting];
  const aside = jobs.length > 0 && h("span.muted", {}, `${running.length} running, ${waiting.length} waiting`);
  return card(
    "Queue",
    { aside },
    jobs.length ? jobRows(jobs.slice(0, shownRows)) : empty("No job is running or waiting."),
    jobs.length > shownRows && button("Show more", () => (shownRows += QUEUE_ROWS), { look: "more" }),
  );
}

export const jobRows = (jobs) => h("ul.rows", {}, jobs.map(jobRow));

function jobRow(job) {
  const title = h("div.title", {}, h("a.name", { href: jobLink(job) }, job.name), badges(job));
  const about = h("div.about", {}, title, h("p.muted", {}, summary(job)));
  return h("li", { "data-key": job.id }, about, cancelButton(job), use(job), progress(job), note(job));
}

export const badges = (job) => [
  badge(job.outcome ?? (job.stopping ? "stopping" : job.state === "queued" ? "waiting" : job.state)),
  job.state !== "finished" && job.on_air !== null && badge(job.on_air ? "on air" : "off air"),
  job.state !== "finished" && job.will_miss_deadline && badge("will miss its deadline"),
  job.state === "running" && job.load?.state === "stalled" && badge("load stalled"),
  job.state === "queued" && job.interruptions > 0 && badge("interrupted"),
  job.overrun_bytes > 0 && badge("over its claim"),
  fallbackOf(job) && badge("CPU fallback"),
];

export function cancelButton(job) {
  const terms = { label: `Cancel ${job.name}`, question: `Cancel ${job.name}?` };
  const isEnding = job.state === "finished" || (job.stopping && !job.preemptible); // that one may be queued again
  return !isEnding && action("Cancel", "DELETE", path("jobs", job.id), terms);
}

export const progress = (job) => job.progress !== null && meter(job.progress, "jobs", "Progress");

/** Why it waits, or how it went. */
export function note(job) {
  const text = job.reason ? sentence(job.reason.message) : job.detail;
  if (!FAILURES.includes(job.outcome)) return text && h("p.note", {}, text);
  const exit = job.outcome === "failed" && job.exit_code && `exit code ${job.exit_code}`;
  return h("p.note.failure", {}, text ? joined(text, exit) : exit && sentence(exit), lastLine(job));
}

const seenLeaseOf = (job) =>
  job.state === "running" && box.status.leases.find((lease) => lease.job_id === job.id && lease.used_bytes !== null);

/** What it uses now, if that can be seen. */
export function use(job) {
  const lease = seenLeaseOf(job);
  return lease && h("div.use", {}, useLines(lease, job).map((line) => h("p.muted", {}, line)));
}

/** Of a job, or of an earlier attempt. */
export const peakOf = ({ peak_bytes: bytes, gpu_peak_bytes: gpuBytes }) =>
  bytes + gpuBytes > 0 && sizeWithGpu(bytes, gpuBytes);

function summary(job) {
  const claim = `claims ${sizeWithGpu(job.memory_bytes, job.gpu_memory_bytes)}`;
  const peak = peakOf(job) && `peak ${peakOf(job)}`;
  const byState = {
    queued: () => [
      claim,
      `waiting ${duration(now() - job.queued_at)}`,
      job.expected_start_at && `should start ${expectedStart(job)}`,
    ],
    running: () => [
      !seenLeaseOf(job) && joined(claim, peak),
      duration(now() - job.started_at),
      job.progress !== null && percent(job.progress),
      job.load && job.load.state !== "done" && `loaded ${size(job.load.loaded_bytes)} of ${size(job.load.size_bytes)}`,
    ],
    finished: () => [
      moment(job.finished_at),
      job.started_at && `took ${duration(job.finished_at - job.started_at)}`,
      peak,
    ],
  };
  const earlier = job.earlier_attempts.length;
  const history = job.interruptions
    ? `interrupted ${times(job.interruptions)}`
    : earlier > 0 && `tried ${times(earlier)} before`;
  return joined(`#${job.id} ${job.kind}`, job.encoder, ...byState[job.state](), history);
}
