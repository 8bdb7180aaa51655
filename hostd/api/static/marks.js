// What happened during the chart's hours: jobs, with their failures and fallbacks, and swaps.

import { now } from "./api.js";
import { box, jobsIn } from "./box.js";
import { h } from "./dom.js";
import { FAILURES, fallbackOf, jobLink } from "./jobs.js";
import { swapsOfTheDay, swapWords } from "./swaps.js";

const JOBS_NAMED = 3;

/** The history's marks, and those of the jobs that are running or have ended since it was loaded. */
function jobMarks() {
  const isMarked = (job) => job.started_at || FAILURES.includes(job.outcome);
  const marks = [...[...box.justFinished, ...jobsIn("running")].filter(isMarked).map(markOf), ...box.marks];
  return [...new Map(marks.map((mark) => [`${mark.job_id} ${mark.since}`, mark])).values()];
}

const markOf = (job) => ({
  job_id: job.id,
  name: job.name,
  since: job.started_at ?? job.finished_at,
  until: job.finished_at ?? now(),
  failed: FAILURES.includes(job.outcome),
  fell_back: !!fallbackOf(job),
  count: 1,
});

const href = (mark) => jobLink({ id: mark.job_id });
const named = ({ name, count }) => (count > 1 ? `${name} and ${count - 1} more` : name);
const withFate = (mark) => named(mark) + (mark.failed ? " failed" : "");

export function marksView(axis) {
  const jobs = jobMarks().filter((mark) => mark.until >= axis.start);
  const swaps = swapsOfTheDay().filter((swap) => swap.at >= axis.start);
  const swapMark = (swap) =>
    h("i.swap", { title: swap.service + swapWords(swap), style: { left: axis.left(swap.at) } });
  return h(
    "div.marks",
    { "aria-hidden": "true" },
    swaps.map(swapMark),
    jobs.map((mark) => jobMark(mark, axis)),
  );
}

function jobMark(mark, axis) {
  const link = { href: href(mark), tabindex: -1 }; // the lists reach the same jobs by keyboard
  const fallback = { title: `${named(mark)} fell back to the CPU`, style: { left: axis.left(mark.since) } };
  return [
    h(mark.failed ? "a.failed" : "a.run", { ...link, title: withFate(mark), style: axis.span(mark.since, mark.until) }),
    mark.fell_back && h("a.fallback", { ...link, ...fallback }),
  ];
}

/** Links to a few of the jobs that ran then, failures first. A mark itself is too small for a finger. */
export const jobsNear = (isNear) =>
  jobMarks()
    .filter(isNear)
    .sort((a, b) => b.failed - a.failed)
    .slice(0, JOBS_NAMED)
    .map((mark) => h("a", { href: href(mark) }, h(mark.failed ? "i.failed" : "i.run"), withFate(mark)));

export function marksKey(hasOutage) {
  const meanings = {
    run: "Job",
    failed: "Failed job",
    fallback: "CPU fallback",
    swap: swapsOfTheDay().length > 0 && "Swap",
    "floor-line": "Floor",
    outage: hasOutage && "Not running",
  };
  const entry = ([look, meaning]) => meaning && h("span", {}, h(`i.${look}`), meaning);
  return h("p.key", {}, Object.entries(meanings).map(entry));
}
