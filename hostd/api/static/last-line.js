// The last line of a failed job's log, which is most often why it failed.

import { path } from "./api.js";
import { h } from "./dom.js";
import { Fetched } from "./fetched.js";
import { asShown } from "./log.js";

const TAIL_BYTES = 4000;
const LONGEST_LINE = 300;
const MOST_KEPT = 200;

const tails = new Map(); // by job, the latest to be drawn last

export function lastLine(job) {
  if (job.attached || job.started_at === null) return null;
  const tail = tails.get(job.id) ?? new Fetched();
  tails.delete(job.id);
  tails.set(job.id, tail);
  if (tails.size > MOST_KEPT) tails.delete(tails.keys().next().value);
  const { reply } = tail.from(`${path("jobs", job.id, "log")}?tail=${TAIL_BYTES}`, job.finished_at);
  const line = [...asShown(reply ?? "").trim().split("\n").at(-1)];
  const text = line.slice(0, LONGEST_LINE).join("") + (line.length > LONGEST_LINE ? "…" : "");
  return text && h("samp", { title: "The last line of its log" }, text);
}
