// The pieces that several views share.

import { call } from "./api.js";
import { mayAct } from "./box.js";
import { h } from "./dom.js";

const TOAST_MS = 8000;
const TONES = {
  good: ["ready", "succeeded", "on air"],
  busy: ["running", "starting", "coming up", "being lent", "going to sleep", "giving way", "stopping"],
  warn: [
    ...["waiting", "stopped", "skipped", "lost", "interrupted"],
    ...["CPU fallback", "will miss its deadline", "load stalled", "over its claim"],
  ],
  bad: ["failed", "stuck", "off air"],
};

export function badge(text) {
  const tone = Object.keys(TONES).find((name) => TONES[name].includes(text)) ?? "";
  return h(`span.badge.${tone}`, {}, text);
}

export const card = (title, { aside } = {}, ...content) =>
  h("section.card", { "data-key": title, "aria-label": title }, h("header", {}, h("h2", {}, title), aside), content);

export const empty = (...text) => h("p.empty", {}, text);

export const meter = (share, tone, label) =>
  h(
    "div.meter",
    { role: "meter", "aria-label": label, "aria-valuenow": Math.round(Math.min(1, share) * 100) },
    h(`div.${tone}`, { style: { width: `${Math.min(1, share) * 100}%` } }),
  );

let toastTimer;

export function toast(text) {
  const element = document.getElementById("toast");
  element.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.textContent = ""), TOAST_MS);
}

/** A button that calls the API. What it changes arrives over the event stream. A read-only page has none. */
export function action(text, method, target, { label, question, body, onReply, look = "" } = {}) {
  const onclick = () =>
    (!question || confirm(question)) && call(method, target, { body }).then(onReply, (error) => toast(error.message));
  return mayAct() && h(`button.${look}`, { type: "button", "aria-label": label, onclick }, text);
}
