// Memory over the last day, with the jobs and swaps marked beneath it.

import { now } from "./api.js";
import { box, changed } from "./box.js";
import { h } from "./dom.js";
import { clock, duration, joined, size } from "./format.js";
import { jobsNear, marksKey, marksView } from "./marks.js";
import { PARTS, partsOf } from "./memory.js";
import { card } from "./parts.js";
import { timeAxis } from "./time-axis.js";

const RANGES_H = [1, 6, 24];
const LAYERS = ["services", "jobs", "others", "promised"];
const WIDEST_PX = 1100;
const COLUMN_PX = 2; // a narrower peak would fade into its neighbours
const FINGER_PX = 10;

let chosenHours = null;
let pointedAt = null;
let liveUntil = 0;

// A finger leaves the chart as soon as it lifts, so its figures stay until a tap somewhere else.
addEventListener("click", (event) => event.target.closest(".plot") || pointAt(null));

export function historyView() {
  const end = now();
  const all = withLiveSample(end).filter((each) => each.available_bytes !== null);
  const hours = chosenHours ?? RANGES_H.find((each) => end - each * 3600 <= all[0]?.since) ?? RANGES_H.at(-1);
  const axis = timeAxis(end - hours * 3600, end);
  const pixel_s = (hours * 3600) / Math.min(innerWidth, WIDEST_PX);
  const shown = all.filter((each) => each.until >= axis.start);
  const stretches = unbroken(shown).map((stretch) => inColumns(stretch, COLUMN_PX * pixel_s));
  const ranges = RANGES_H.map((each) => rangeButton(each, hours));
  return card(
    "Memory over time",
    { aside: h("div.choices", { role: "group", "aria-label": "Range" }, ranges) },
    plot(stretches, axis),
    marksView(axis),
    axis.labels,
    pointedAt === null ? marksKey(stretches.length > 1) : readout(stretches, FINGER_PX * pixel_s),
  );
}

/** The status fills the time since the history was loaded, but only for as long as the box has been answering. */
function withLiveSample(end) {
  if (box.link === "live") liveUntil = end;
  const since = box.samples.at(-1)?.until ?? liveUntil;
  return [...box.samples, { ...box.status.memory, at: liveUntil, since, until: Math.max(since, liveUntil) }];
}

/** Split samples into the stretches between outages. */
function unbroken(samples) {
  const stretches = [];
  for (const sample of samples) {
    if (sample.since <= stretches.at(-1)?.at(-1).until) stretches.at(-1).push(sample);
    else stretches.push([sample]);
  }
  return stretches;
}

/** Merge neighbours until each is wide enough to see. As in the daemon, the tightest moment stands for them. */
function inColumns(samples, column_s) {
  const columns = [];
  for (const sample of samples) {
    const last = columns.at(-1);
    const isRoomForMore = last && Math.min(last.until - last.since, samples.at(-1).until - last.until) >= column_s;
    if (!last || isRoomForMore) columns.push(sample);
    else columns.splice(-1, 1, { ...tightest([last, sample]), since: last.since, until: sample.until });
  }
  return columns;
}

const roomBytes = (sample) => sample.available_bytes - sample.promised_bytes;
const tightest = (samples) => samples.reduce((a, b) => (roomBytes(b) < roomBytes(a) ? b : a));

const outages = (stretches) =>
  stretches.slice(1).map((next, index) => ({ since: stretches[index].at(-1).until, until: next[0].since }));

const outageWords = ({ since, until }) => `hostd was not running for ${duration(until - since)} from ${clock(since)}`;

function pointAt(at) {
  pointedAt = at;
  changed();
}

function rangeButton(hours, shownHours) {
  const onclick = () => ((chosenHours = hours), changed());
  return h("button", { type: "button", "aria-pressed": String(hours === shownHours), onclick }, `${hours} h`);
}

function plot(stretches, axis) {
  const { total_bytes: totalBytes, floor_bytes: floorBytes } = box.status.memory;
  const samples = stretches.flat();
  const areas = LAYERS.map((name, index) =>
    h(`path.${name}`, { d: stretches.map((each) => outline(each, LAYERS.slice(0, index + 1), axis)).join("") }),
  );
  const point = (event) => {
    const { left, width } = event.currentTarget.getBoundingClientRect();
    pointAt(axis.at((event.clientX - left) / width));
  };
  const level = (look, bytes) =>
    h(`div.${look}`, { style: { top: `${100 * (1 - bytes / totalBytes)}%` } }, h("span.level", {}, size(bytes)));
  return h(
    "div.plot",
    {
      role: "img",
      "aria-label": `At its lowest, ${size(samples.length ? tightest(samples).grantable_bytes : null)} was grantable`,
      onclick: point,
      onpointermove: point,
      onpointerleave: (event) => event.pointerType === "mouse" && pointAt(null),
    },
    outages(stretches).map(({ since, until }) =>
      h("div.outage", { "data-key": since, style: axis.span(since, until) }),
    ),
    h("svg", { viewBox: "0 0 1000 100", preserveAspectRatio: "none", "aria-hidden": "true" }, areas.reverse()),
    level("floor-line", Math.max(0, totalBytes - floorBytes)),
    floorBytes < totalBytes / 3 && level("grid-line", totalBytes / 2),
    box.samples.length < 3 && h("p.empty", {}, "This fills in, a sample a minute."),
    pointedAt !== null && h("div.cursor", { "data-key": "cursor", style: { left: axis.left(pointedAt) } }),
  );
}

/** The area under the sum of some layers, in steps. */
function outline(stretch, layers, axis) {
  const totalBytes = box.status.memory.total_bytes;
  const x = (at) => (1000 * axis.share(at)).toFixed(1);
  const steps = stretch.map((sample) => {
    const parts = partsOf(sample, totalBytes);
    const y = 100 * Math.max(0, 1 - layers.reduce((sum, name) => sum + parts[name], 0) / totalBytes);
    return `V${y.toFixed(1)}H${x(sample.until)}`;
  });
  return `M${x(stretch[0].since)},100${steps.join("")}V100Z`;
}

/** The tightest moment within reach of the pointer, since a finger cannot aim at one minute of a day. */
function readout(stretches, reach_s) {
  const isNear = ({ since, until }) => since - reach_s <= pointedAt && pointedAt <= until + reach_s;
  const near = stretches.flat().filter(isNear);
  const outage = outages(stretches).find(isNear);
  return h(
    "p.key",
    { role: "status" },
    near.length > 0 ? figures(tightest(near)) : !outage && h("span", {}, joined(clock(pointedAt), "no readings")),
    outage && h("span", {}, outageWords(outage)),
    jobsNear(isNear),
  );
}

function figures(sample) {
  const parts = partsOf(sample, box.status.memory.total_bytes);
  const figure = (name) => h("span", {}, h(`i.swatch.${name}`), `${PARTS[name]} ${size(parts[name])}`);
  return [h("strong", {}, clock(sample.at)), [...LAYERS, "grantable"].map(figure)];
}
