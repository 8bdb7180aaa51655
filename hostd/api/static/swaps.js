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

export function swapsView() {
  const rows = box.status.swaps.map(swapRow).reverse();
  const earlier = rows.splice(SWAPS_UNFOLDED);
  const folded =
    earlier.length > 0 && h("details", {}, h("summary", {}, `${earlier.length} earlier`), h("ul.rows", {}, earlier));
  return rows.length > 0 && card("Swaps", {}, h("ul.rows", {}, rows), folded);
}

function swapRow(swap) {
  const what = swap.model ? `unloaded ${swap.model}` : "gave way";
  const title = h("p", {}, h("span.name", {}, swap.service), ` ${what} ${CAUSES[swap.cause](swap.made_room_for)}`);
  const figures = joined(moment(swap.at), `freed ${size(swap.freed_bytes)}`);
  return h("li", {}, h("div.about", {}, title, h("p.muted", {}, figures)));
}
