// The times that a service gave its memory up, and why.

import { box } from "./box.js";
import { h } from "./dom.js";
import { joined, moment, size } from "./format.js";
import { card } from "./parts.js";

const SWAPS_UNFOLDED = 5;
const CAUSES = {
  request: (other) => (other ? `for a request to ${other}` : "for a request"),
  job: (other) => `for ${other ?? "a job"}`,
  idle: () => "after sitting idle",
  guard: () => "because memory ran short",
  owner: () => "on command",
};

/** Oldest first. The history has the whole day, and the status has those that came since it was loaded. */
export const swapsOfTheDay = () => [
  ...box.swaps,
  ...box.status.swaps.filter((swap) => swap.at > (box.swaps.at(-1)?.at ?? 0)),
];

/** What follows the service's name. */
export const swapWords = (swap) =>
  ` ${swap.model ? `unloaded ${swap.model}` : "gave way"} ${CAUSES[swap.cause](swap.made_room_for)}`;

export function swapsView() {
  const swaps = swapsOfTheDay();
  if (!swaps.length) return null;
  const rows = swaps.map(swapRow).reverse();
  const earlier = rows.splice(SWAPS_UNFOLDED);
  const folded =
    earlier.length > 0 && h("details", {}, h("summary", {}, `${earlier.length} earlier`), h("ul.rows", {}, earlier));
  const aside = h("span.muted", {}, `${swaps.length} since ${moment(swaps[0].at)}`);
  return card("Swaps", { aside }, h("ul.rows", {}, rows), folded);
}

function swapRow(swap) {
  const title = h("p", {}, h("span.name", {}, swap.service), swapWords(swap));
  const figures = joined(moment(swap.at), `freed ${size(swap.freed_bytes)}`);
  return h("li", {}, h("div.about", {}, title, h("p.muted", {}, figures)));
}
