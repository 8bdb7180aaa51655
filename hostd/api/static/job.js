// One job: its terms, attempts, outputs and log.

import { call, path, stream } from "./api.js";
import { box, changed } from "./box.js";
import { h } from "./dom.js";
import { commandLine, duration, joined, moment, size, sizeWithGpu, words } from "./format.js";
import { badges, cancelButton, expectedStart, note, progress } from "./jobs.js";
import { Log, LOG_TAIL } from "./log.js";
import { badge, card, empty } from "./parts.js";

let shown = null;

/** Follow one job, or with null, none. After an outage or a retry this starts again, since the log had ended. */
export function showJob(id) {
  const wanted = id && box.link === "live" ? `${id} ${box.jobs.get(id)?.started_at}` : null;
  if (wanted === (shown?.following ?? null)) return;
  shown?.connection.abort();
  if (wanted)
    load((shown = { id, following: wanted, connection: new AbortController(), log: new Log() }));
  else if (shown) shown.following = null;
}

async function load(own) {
  try {
    own.job = await call("GET", path("jobs", own.id)); // it may be older than those that the page keeps
    changed();
    const target = `${path("jobs", own.id, "log")}?follow=true&tail=${LOG_TAIL}`;
    for await (const piece of await stream(target, own.connection.signal)) own.log.add(piece);
  } catch (error) {
    if (error.status) own.error = error.message;
    changed();
  }
}

export function jobView(id) {
  const { job: loaded, log = new Log(), error } = shown?.id === id ? shown : {};
  const job = box.jobs.get(id) ?? loaded;
  const back = h("a.back", { href: "#" }, "← Overview");
  if (!job) return [back, card(`Job ${id}`, {}, empty(error ?? "Loading…"))];
  const title = h("div.title", {}, h("h2.headline", {}, h("strong", {}, job.name)), badges(job));
  return [
    back,
    h(
      "section.card.job",
      { "aria-label": "Job" },
      h("header", {}, title, cancelButton(job)),
      progress(job),
      note(job),
      facts(job),
    ),
    job.outputs.length > 0 &&
      card(
        "Outputs",
        {},
        job.outputs.map((output) => h("pre", {}, output)),
      ),
    job.load && card("Model load", {}, loadFacts(job.load)),
    job.attempts.length > 0 && card("Attempts", {}, h("ol.rows", {}, job.attempts.map(attemptRow))),
    job.earlier_attempts.length > 0 &&
      card("Earlier attempts", {}, h("ol.rows", {}, job.earlier_attempts.map(earlierAttemptRow))),
    card("Log", {}, logView(job, log, error)),
  ];
}

function facts(job) {
  const all = {
    Job: `#${job.id} ${job.kind}`,
    Priority: job.priority,
    Claim: `${sizeWithGpu(job.memory_bytes, job.gpu_memory_bytes)}${job.claim_basis && ` (${job.claim_basis})`}`,
    Slots: joined(...Object.entries(job.slots).map(([name, count]) => `${name} ${count}`)),
    Peak: job.peak_bytes && sizeWithGpu(job.peak_bytes, job.gpu_peak_bytes),
    Queued: moment(job.queued_at),
    "Should start": job.state === "queued" && job.expected_start_at && expectedStart(job),
    "Should end": job.state !== "finished" && job.expected_end_at && moment(job.expected_end_at),
    After: joined(...job.after.map((parent) => `#${parent}`)),
    Deadline: job.deadline_at && moment(job.deadline_at),
    Timeout: job.timeout_s && duration(job.timeout_s),
    Preemptible: job.preemptible && `with ${duration(job.grace_s)} of grace`,
    Started: job.started_at && moment(job.started_at),
    Finished: job.finished_at && moment(job.finished_at),
    "Exit code": job.exit_code?.toString(),
    Encoder: job.encoder,
    Folder: job.cwd,
  };
  const hasCommand = job.command.length > 0 && !job.attempts.length; // each attempt shows its own
  return [factList(all), hasCommand && h("pre", {}, commandLine(job.command))];
}

const loadFacts = (load) => [
  factList({
    State: load.state,
    Loaded: `${size(load.loaded_bytes)} of ${size(load.size_bytes)}`,
    Time: duration(load.duration_s),
    Speed: load.bytes_per_s && `${size(load.bytes_per_s)}/s`,
    Cache: load.cache,
    Mount: load.mount,
    Readahead: `${load.window_bytes ? size(load.window_bytes) : "off"} (${load.window_basis})`,
  }),
  load.problem && h("p.note", {}, load.problem),
];

function factList(all) {
  const fact = ([name, value]) => !!value && h("div", {}, h("dt", {}, name), h("dd", {}, value));
  return h("dl.facts", {}, Object.entries(all).map(fact));
}

function attemptRow(attempt) {
  const name = h("span.name", {}, attempt.encoder ?? "ffmpeg's choice", attempt.is_test && " (test encode)");
  const figures = joined(
    attempt.cause && words(attempt.cause),
    attempt.duration_s !== null && duration(attempt.duration_s),
    attempt.speed && `${attempt.speed.toFixed(1)}× real time`,
    attempt.peak_bytes && `peak ${size(attempt.peak_bytes)}`,
    attempt.dropped_options.length > 0 && `left out ${attempt.dropped_options.join(", ")}`,
  );
  const outcome = attempt.cause ? "failed" : attempt.exit_code === 0 && "succeeded";
  return h(
    "li",
    {},
    h("div.about", {}, h("div.title", {}, name, outcome && badge(outcome)), h("p.muted", {}, figures)),
    attempt.detail && h("p.note", {}, attempt.detail),
    h("details", {}, h("summary", {}, "Command"), h("pre", {}, commandLine(attempt.command))),
  );
}

function earlierAttemptRow(attempt) {
  const title = h("div.title", {}, h("span.name", {}, moment(attempt.started_at)), badge(attempt.outcome));
  const figures = joined(
    attempt.ended_at && duration(attempt.ended_at - attempt.started_at),
    `claimed ${sizeWithGpu(attempt.memory_bytes, attempt.gpu_memory_bytes)}`,
    attempt.peak_bytes && `peak ${sizeWithGpu(attempt.peak_bytes, attempt.gpu_peak_bytes)}`,
  );
  const about = h("div.about", {}, title, h("p.muted", {}, figures));
  return h("li", {}, about, attempt.detail && h("p.note", {}, attempt.detail));
}

function logView(job, log, error) {
  if (log.isEmpty) return empty(error ?? (job.attached ? "Its output goes to the terminal that ran it." : "No output."));
  return log.view(`hostd logs ${job.id}`);
}
