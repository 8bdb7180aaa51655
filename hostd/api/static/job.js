// One job: its terms, attempts, outputs and log.

import { path } from "./api.js";
import { box, mayAct } from "./box.js";
import { h } from "./dom.js";
import { Fetched } from "./fetched.js";
import { commandLine, duration, joined, moment, size, sizeWithGpu, times, words } from "./format.js";
import { JobLog } from "./job-log.js";
import { badges, cancelButton, expectedStart, jobLink, note, peakOf, progress, use } from "./jobs.js";
import { badge, card, empty } from "./parts.js";
import { presetForm } from "./presets.js";

let shown = null;

/** Follow one job, or with null, none. */
export function showJob(id) {
  if (id !== shown?.id || box.link !== "live") shown?.log.close();
  if (id !== shown?.id) shown = id ? { id, fetched: new Fetched(), log: new JobLog() } : null;
}

export function jobView(id) {
  const { reply, refusal } = shown.fetched.from(path("jobs", id)); // it may be older than those that the page keeps
  const job = box.jobs.get(id) ?? reply;
  const back = h("a.back", { href: "#" }, "← Overview");
  if (!job) {
    const why = box.link === "offline" ? "This job cannot be read until the box answers." : refusal;
    return [back, card(`Job ${id}`, {}, empty(why ?? "Loading…"))];
  }
  const title = h("div.title", {}, h("h2.headline", {}, h("strong", {}, job.name)), badges(job));
  return [
    back,
    h(
      "section.card.job",
      { "aria-label": "Job" },
      h("header", {}, title, cancelButton(job)),
      use(job),
      progress(job),
      note(job),
      job.warnings.map((warning) => h("p.note", {}, warning)),
      facts(job),
    ),
    job.outputs.length > 0 &&
      card(
        "Outputs",
        {},
        job.outputs.map((output) => h("pre", {}, output)),
      ),
    job.outcome && job.outcome !== "succeeded" && card("Run again", {}, waysToRunAgain(job)),
    card("Log", {}, shown.log.view(job)),
    job.load && card("Model load", {}, loadFacts(job.load)),
    job.attempts.length > 0 && card("Attempts", {}, h("ol.rows", {}, job.attempts.map(attemptRow))),
    job.earlier_attempts.length > 0 &&
      card("Earlier attempts", {}, h("ol.rows", {}, job.earlier_attempts.map(earlierAttemptRow))),
  ];
}

/** A token may run a preset, but no command, so that is left to the box's own command line. */
function waysToRunAgain(job) {
  const toType = (...command) => [empty("On the box, run:"), h("pre.to-type", {}, commandLine(["hostd", ...command]))];
  if (job.retryable) return toType("retry", job.id);
  if (job.preset === null) return empty("hostd does not keep enough of this job to run it again. Start it as before.");
  const preset = box.presets.find((each) => each.name === job.preset);
  if (!preset) return empty(`Its preset, ${job.preset}, is no longer in the config.`);
  if (!mayAct()) return empty(`It came from the preset ${job.preset}, which a read-only page cannot run.`);
  return presetForm(preset, {
    about: h("p.about.muted", {}, `This runs the preset ${job.preset} as a new job.`),
    onQueued: (queued) => (location.hash = jobLink(queued)),
    key: `again ${job.id}`,
    verb: "Run again",
    values: job.params,
  });
}

function facts(job) {
  const all = {
    Job: `#${job.id} ${job.kind}`,
    Preset: job.preset,
    Priority: job.priority,
    Claim: `${sizeWithGpu(job.memory_bytes, job.gpu_memory_bytes)}${job.claim_basis && ` (${job.claim_basis})`}`,
    Slots: joined(...Object.entries(job.slots).map(([name, count]) => `${name} ${count}`)),
    Peak: !use(job) && peakOf(job),
    Queued: moment(job.queued_at),
    "Should start": job.state === "queued" && job.expected_start_at && expectedStart(job),
    "Should end": job.state !== "finished" && job.expected_end_at && moment(job.expected_end_at),
    After: job.after.length > 0 && job.after.map((id) => [h("a.back", { href: jobLink({ id }) }, `#${id}`), " "]),
    Deadline: job.deadline_at && moment(job.deadline_at),
    Timeout: job.timeout_s && duration(job.timeout_s),
    Preemptible: job.preemptible && `with ${duration(job.grace_s)} of grace`,
    Interrupted: job.interruptions > 0 && `${times(job.interruptions)}, after ${duration(job.ran_s)} of work`,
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
    peakOf(attempt) && `peak ${peakOf(attempt)}`,
    attempt.outcome === "failed" && attempt.exit_code && `exit code ${attempt.exit_code}`,
  );
  const about = h("div.about", {}, title, h("p.muted", {}, figures));
  return h("li", {}, about, attempt.detail && h("p.note", {}, attempt.detail));
}
