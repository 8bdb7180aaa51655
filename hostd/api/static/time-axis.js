// Placing times along a figure's width.

import { h } from "./dom.js";
import { clock } from "./format.js";

const TICK_GAPS_S = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360].map((minutes) => minutes * 60);
const EDGE = 0.06; // a label nearer than this to either end would stick out

export function timeAxis(start, end) {
  const share = (at) => Math.min(1, Math.max(0, (at - start) / (end - start)));
  const mostTicks = innerWidth < 640 ? 4 : 8;
  const gap_s = TICK_GAPS_S.find((gap) => (end - start) / gap <= mostTicks) ?? TICK_GAPS_S.at(-1);
  const zone_s = new Date().getTimezoneOffset() * 60; // so that ticks fall on round local times
  const ticks = [];
  for (let at = Math.ceil((start - zone_s) / gap_s) * gap_s + zone_s; at < end; at += gap_s) {
    if (share(at) > EDGE && share(at) < 1 - EDGE) ticks.push(at);
  }
  const left = (at) => `${share(at) * 100}%`;
  return {
    start,
    at: (part) => start + part * (end - start),
    share,
    left,
    span: (from, to) => ({ left: left(from), width: `${(share(to) - share(from)) * 100}%` }),
    labels: h(
      "div.ticks",
      { "aria-hidden": "true" },
      ticks.map((at) => h("span", { style: { left: left(at) } }, clock(at))),
    ),
  };
}
