// When each job is expected to run, and when services are lent to make room.

import { now } from "./api.js";
import { box } from "./box.js";
import { h } from "./dom.js";
import { moment } from "./format.js";
import { jobLink } from "./jobs.js";
import { card } from "./parts.js";
import { timeAxis } from "./time-axis.js";

const SHORTEST_VIEW_S = 600;
const MOST_ROWS = 20;

export function planView() {
  const isUnfinished = (job) => box.jobs.get(job.id)?.state !== "finished";
  const jobs = box.plan?.jobs.filter(isUnfinished) ?? [];
  if (!jobs.length) return null;
  const { loans, horizon_s } = box.plan;
  const shown = jobs
    .sort((a, b) => (a.start_at ?? Number.MAX_VALUE) - (b.start_at ?? Number.MAX_VALUE))
    .slice(0, MOST_ROWS);
  const start = now();
  const lastEnd = Math.max(
    start + SHORTEST_VIEW_S,
    ...[...shown, ...loans].map((each) => each.end_at ?? each.start_at ?? 0),
  );
  const end = start + Math.min(horizon_s, (lastEnd - start) * 1.05);
  const axis = timeAxis(start, end);
  return card(
    "Plan",
    { aside: jobs.length > MOST_ROWS && h("span.muted", {}, `the first ${MOST_ROWS} of ${jobs.length} jobs`) },
    h(
      "ul.timeline",
      {},
      shown.map((job) => jobRow(job, axis, end)),
      loans.map((loan) => loanRow(loan, axis)),
    ),
    h("div.timeline-axis", {}, h("span.now", {}, "now"), axis.labels),
  );
}

function jobRow(job, axis, end) {
  const name = h("a", { href: jobLink(job), title: job.name }, job.name);
  if (job.start_at === null) return row(job.id, name, h("span.muted", {}, "no start in sight"));
  const look = job.will_miss_deadline ? "late" : job.state === "running" ? "jobs" : "promised";
  const deadline = job.deadline_at !== null && job.deadline_at <= end;
  return row(
    job.id,
    name,
    stretch(look, job.start_at, job.end_at ?? end, axis, job.end_at === null ? "with no end in sight" : null),
    deadline &&
      h("i.deadline", { title: `Due ${moment(job.deadline_at)}`, style: { left: axis.left(job.deadline_at) } }),
  );
}

const loanRow = (loan, axis) =>
  row(loan.service, h("span", {}, `${loan.service} is lent`), stretch("services", loan.start_at, loan.end_at, axis));

function stretch(look, from, to, axis, ending) {
  const title = `From ${moment(from)} ${ending ?? `to ${moment(to)}`}`;
  return h(`div.stretch.${look}`, { role: "img", title, style: axis.span(from, to) });
}

const row = (key, name, ...track) => h("li", { "data-key": key }, name, h("div.track", {}, track));
