// The queue with its reasons, and the jobs that have finished.

import { now, path } from "./api.js";
import { box, changed, jobsIn } from "./box.js";
import { h } from "./dom.js";
import { duration, joined, moment, percent, sentence, size, sizeWithGpu } from "./format.js";
import { action, badge, card, empty, meter } from "./parts.js";

const MORE_ROWS = 25;
const shownRows = { Queue: 25, Finished: 5 };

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
  return card("Queue", { aside }, jobs.length ? rows("Queue", jobs) : empty("Nothing is running or waiting."));
}

export function finishedView() {
  const jobs = jobsIn("finished").sort((a, b) => b.finished_at - a.finished_at);
  return jobs.length > 0 && card("Finished", {}, rows("Finished", jobs));
}

function rows(list, jobs) {
  const onclick = () => ((shownRows[list] += MORE_ROWS), changed());
  return [
    h("ul.rows", {}, jobs.slice(0, shownRows[list]).map(jobRow)),
    jobs.length > shownRows[list] && h("button.more", { type: "button", onclick }, "Show more"),
  ];
}

function jobRow(job) {
  const title = h("div.title", {}, h("a.name", { href: jobLink(job) }, job.name), badges(job));
  const about = h("div.about", {}, title, h("p.muted", {}, summary(job)));
  return h("li", { "data-key": job.id }, about, cancelButton(job), progress(job), note(job));
}

export const badges = (job) => [
  badge(job.outcome ?? (job.state === "queued" ? "waiting" : job.state)),
  job.state !== "finished" && job.on_air !== null && badge(job.on_air ? "on air" : "off air"),
  job.state !== "finished" && job.will_miss_deadline && badge("will miss its deadline"),
  job.state === "running" && job.load?.state === "stalled" && badge("load stalled"),
  job.state === "queued" && job.interruptions > 0 && badge("interrupted"),
  job.overrun_bytes > 0 && badge("over its claim"),
  fallbackOf(job) && badge("CPU fallback"),
];

export function cancelButton(job) {
  const terms = { label: `Cancel ${job.name}`, question: `Cancel ${job.name}?` };
  return job.state !== "finished" && action("Cancel", "DELETE", path("jobs", job.id), terms);
}

export const progress = (job) => job.progress !== null && meter(job.progress, "jobs", "Progress");

/** Why it waits, or how it went. */
export function note(job) {
  const text = job.reason ? sentence(job.reason.message) : job.detail;
  return text && h("p.note", {}, text);
}

function summary(job) {
  const claim = sizeWithGpu(job.memory_bytes, job.gpu_memory_bytes);
  const usedBytes = box.status.leases.find((lease) => lease.job_id === job.id)?.used_bytes;
  const byState = {
    queued: () => [
      `claims ${claim}`,
      `waiting ${duration(now() - job.queued_at)}`,
      job.expected_start_at && `should start ${expectedStart(job)}`,
    ],
    running: () => [
      usedBytes == null ? `claims ${claim}` : `uses ${size(usedBytes)} of ${claim}`,
      duration(now() - job.started_at),
      job.progress !== null && percent(job.progress),
      job.load && job.load.state !== "done" && `loaded ${size(job.load.loaded_bytes)} of ${size(job.load.size_bytes)}`,
    ],
    finished: () => [
      moment(job.finished_at),
      job.started_at && `took ${duration(job.finished_at - job.started_at)}`,
      job.peak_bytes && `peak ${size(job.peak_bytes)}`,
    ],
  };
  return joined(`#${job.id} ${job.kind}`, job.encoder, ...byState[job.state]());
}
