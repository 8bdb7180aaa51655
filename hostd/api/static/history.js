// Memory over the last day, with the jobs and fallbacks marked beneath it.

import { now } from "./api.js";
import { box, changed } from "./box.js";
import { h } from "./dom.js";
import { clock, joined, size } from "./format.js";
import { fallbackOf, jobLink } from "./jobs.js";
import { PARTS, partsOf } from "./memory.js";
import { card } from "./parts.js";
import { timeAxis } from "./time-axis.js";

const RANGES_H = [1, 6, 24];
const LAYERS = ["services", "jobs", "others", "promised"];
const LONGEST_GAP_S = 180; // samples further apart than this have downtime between them

let chosenHours = null;
let pointedShare = null;

export function historyView() {
  const end = now();
  const all = [...box.samples, { ...box.status.memory, at: end }].filter((each) => each.available_bytes !== null);
  const hours = chosenHours ?? RANGES_H.find((each) => end - each * 3600 <= all[0]?.at) ?? RANGES_H.at(-1);
  const start = end - hours * 3600;
  const axis = timeAxis(start, end);
  const samples = all.filter((each) => each.at >= start);
  const pointed = pointedShare !== null && nearest(samples, start + pointedShare * (end - start));
  const jobs = [...box.jobs.values()].filter((job) => job.started_at && (job.finished_at ?? end) >= start);
  return card(
    "Memory over time",
    {
      aside: h(
        "div.choices",
        { role: "group", "aria-label": "Range" },
        RANGES_H.map((each) => rangeButton(each, hours)),
      ),
    },
    plot(samples, axis, pointed),
    h(
      "div.marks",
      { "aria-hidden": "true" },
      jobs.map((job) => marks(job, axis, end)),
    ),
    axis.labels,
    pointed ? readout(pointed) : key(),
  );
}

function rangeButton(hours, shownHours) {
  const onclick = () => ((chosenHours = hours), changed());
  return h("button", { type: "button", "aria-pressed": String(hours === shownHours), onclick }, `${hours} h`);
}

function plot(samples, axis, pointed) {
  const { total_bytes: totalBytes, floor_bytes: floorBytes } = box.status.memory;
  const areas = LAYERS.map((name, index) =>
    h(`path.${name}`, { d: outline(samples, LAYERS.slice(0, index + 1), axis) }),
  );
  const leastBytes = samples.length ? Math.min(...samples.map((each) => each.grantable_bytes ?? 0)) : null;
  const onpointermove = (event) => {
    const { left, width } = event.currentTarget.getBoundingClientRect();
    pointedShare = (event.clientX - left) / width;
    changed();
  };
  const level = (look, bytes) =>
    h(`div.${look}`, { style: { top: `${100 * (1 - bytes / totalBytes)}%` } }, h("span.level", {}, size(bytes)));
  const onpointerleave = () => ((pointedShare = null), changed());
  return h(
    "div.plot",
    { role: "img", "aria-label": `At its lowest, ${size(leastBytes)} was grantable`, onpointermove, onpointerleave },
    h("svg", { viewBox: "0 0 1000 100", preserveAspectRatio: "none" }, areas.reverse()),
    level("floor-line", Math.max(0, totalBytes - floorBytes)),
    floorBytes < totalBytes / 3 && level("grid-line", totalBytes / 2),
    samples.length < 3 && h("p.empty", {}, "This fills in, a sample a minute."),
    pointed && h("div.cursor", { "data-key": "cursor", style: { left: axis.left(pointed.at) } }),
  );
}

/** The area under the sum of some layers, in steps, as one shape for each stretch with no downtime in it. */
function outline(samples, layers, axis) {
  const totalBytes = box.status.memory.total_bytes;
  const steps = samples.map((sample, index) => {
    const parts = partsOf(sample, totalBytes);
    const y = 100 * Math.max(0, 1 - layers.reduce((sum, name) => sum + parts[name], 0) / totalBytes);
    const x = (1000 * axis.share(sample.at)).toFixed(1);
    const isUnbroken = index > 0 && sample.at - samples[index - 1].at <= LONGEST_GAP_S;
    return `${isUnbroken ? `H${x}` : `V100M${x},100`}V${y.toFixed(1)}`;
  });
  return `M0,100${steps.join("")}V100`;
}

function marks(job, axis, end) {
  const link = { href: jobLink(job), tabindex: -1 }; // the lists reach the same jobs by keyboard
  const style = axis.span(job.started_at, job.finished_at ?? end);
  const fallback = fallbackOf(job);
  const left = axis.left(fallback?.started_at ?? job.started_at);
  return [
    h(`a.run.${job.outcome === "failed" ? "failed" : ""}`, { ...link, title: job.name, style }),
    fallback && h("a.fallback", { ...link, title: `${job.name} fell back to the CPU`, style: { left } }),
  ];
}

function nearest(samples, at) {
  const [best] = [...samples].sort((a, b) => Math.abs(a.at - at) - Math.abs(b.at - at));
  return best && Math.abs(best.at - at) <= LONGEST_GAP_S && best;
}

function readout(sample) {
  const parts = partsOf(sample, box.status.memory.total_bytes);
  const figures = [...LAYERS, "grantable"].map((name) => `${PARTS[name]} ${size(parts[name])}`);
  return h("p.key", {}, joined(clock(sample.at), ...figures));
}

const key = () =>
  h(
    "p.key",
    {},
    Object.entries({ run: "Job", failed: "Failed job", fallback: "CPU fallback", "floor-line": "Floor" }).map(
      ([look, meaning]) => h("span", {}, h(`i.${look}`), meaning),
    ),
  );
