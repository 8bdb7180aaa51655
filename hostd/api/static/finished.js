// The jobs that have finished, the latest to end first. There may be thousands, so the daemon searches and pages them.

import { now } from "./api.js";
import { changed } from "./box.js";
import { h } from "./dom.js";
import { Fetched } from "./fetched.js";
import { FAILURES, jobRows } from "./jobs.js";
import { button, card, empty } from "./parts.js";

const FEW_ROWS = 5;
const PAGE_ROWS = 50;
const FAILURE_ROWS = 3;
const DAY_S = 86400;
const SEEN_KEY = "hostd failures seen until";

const [finished, failures] = [new Fetched(), new Fetched()];
// `cursors` has the `before` of each page that led to this one.
const listing = { onlyFailed: false, search: "", limit: FEW_ROWS, cursors: [] };
let hasAny = false; // the card then stays, though a search may match nothing

function target(query) {
  const given = Object.entries({ order: "end", ...query }).filter(([, value]) => value);
  return `v1/jobs?${new URLSearchParams(given)}`;
}

function relist(changes) {
  Object.assign(listing, { cursors: [] }, changes);
  changed();
}

function jumpTo(changes) {
  relist(changes);
  document.getElementById("finished")?.scrollIntoView();
}

function showFailed() {
  document.getElementById("search").value = ""; // `patch` leaves typed text alone
  jumpTo({ onlyFailed: true, search: "", limit: PAGE_ROWS });
}

/** What went wrong in the last day, until this browser dismisses it. */
export function failuresView() {
  const seenUntil = Number(localStorage.getItem(SEEN_KEY));
  const since = Math.max(seenUntil, Math.floor(now() / 60) * 60 - DAY_S);
  const { reply } = failures.from(target({ outcome: FAILURES.join(), since, limit: PAGE_ROWS }));
  const jobs = reply?.jobs.filter((job) => job.finished_at > seenUntil) ?? [];
  if (!jobs.length) return null;
  const count = `${reply.next_before ? "Over " : ""}${jobs.length} ${jobs.length === 1 ? "job" : "jobs"}`;
  const dismiss = () => localStorage.setItem(SEEN_KEY, jobs[0].finished_at);
  return h(
    "section.card.failures",
    { "data-key": "failures", "aria-label": "Failures" },
    h("header", {}, h("h2", {}, `${count} failed in the last day`), button("Dismiss", dismiss, { look: "link" })),
    jobRows(jobs.slice(0, FAILURE_ROWS)),
    jobs.length > FAILURE_ROWS && button("Show all failed jobs", showFailed, { look: "more" }),
  );
}

export function finishedView() {
  const { onlyFailed, limit, cursors } = listing;
  const search = listing.search.replace(/\p{C}/gu, "").trim(); // a paste may bring what no name holds
  const filter = onlyFailed ? { outcome: FAILURES.join() } : { state: "finished" };
  const { reply, refusal } = finished.from(target({ ...filter, search, limit, before: cursors.at(-1) }));
  hasAny ||= reply?.jobs.length > 0;
  if (!hasAny) return null;
  const choices = [choice("All", false), choice("Failed", true)];
  const aside = h("div.choices", { role: "group", "aria-label": "Outcome" }, choices);
  const rows = reply?.jobs.length ? jobRows(reply.jobs) : empty(refusal ?? "No finished job matches.");
  const view = card("Finished", { aside }, searchField(), rows, pager(reply?.next_before));
  return Object.assign(view, { id: "finished" });
}

function choice(text, onlyFailed) {
  const onclick = () => relist({ onlyFailed });
  return h("button", { type: "button", "aria-pressed": String(listing.onlyFailed === onlyFailed), onclick }, text);
}

function searchField() {
  const oninput = (event) => relist({ search: event.target.value });
  const words = { placeholder: "Search by name or id", "aria-label": "Search finished jobs" };
  return h("input", { type: "search", id: "search", value: listing.search, maxlength: 200, oninput, ...words });
}

function pager(nextBefore) {
  const { limit, cursors } = listing;
  const link = (text, act) => button(text, act, { look: "more" });
  if (limit === FEW_ROWS) return nextBefore && link("Show more", () => relist({ limit: PAGE_ROWS }));
  const turns = [
    cursors.length > 0 && link("Newer", () => jumpTo({ cursors: cursors.slice(0, -1) })),
    nextBefore && link("Older", () => jumpTo({ cursors: [...cursors, nextBefore] })),
  ];
  return turns.some(Boolean) && h("div.pager", {}, turns);
}
