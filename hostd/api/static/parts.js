// The pieces that several views share.

import { call } from "./api.js";
import { box, changed, mayAct, onChange } from "./box.js";
import { h } from "./dom.js";

const TOAST_MS = 8000;
const DOUBLE_CLICK_MS = 600;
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

let wasOffline = false;

onChange(() => {
  if (wasOffline && box.link === "live") toast(""); // whatever it said of the outage is over
  wasOffline = box.link === "offline";
});

// The second click of a double click lands on whatever the first one put there, such as Resume after Pause. So no
// control acts just after another, nor while its own last press is under way.
const underWay = new Set();
let isSettling = false;

const isBlocked = (key) => isSettling || underWay.has(key);

export const controlState = (key) => ({
  "aria-disabled": isBlocked(key) && "true",
  "aria-busy": underWay.has(key) && "true",
  disabled: key !== undefined && box.link === "offline",
});

/** `key` names a control that calls the box, and `question` is asked first. */
export async function press(act, key, question) {
  if (isBlocked(key)) return;
  const isWanted = !question || confirm(question);
  isSettling = true;
  setTimeout(() => ((isSettling = false), changed()), DOUBLE_CLICK_MS);
  changed();
  if (!isWanted) return;
  if (key) underWay.add(key);
  try {
    await act();
  } catch (error) {
    toast(error.message);
  }
  underWay.delete(key);
  changed();
}

export function button(text, act, { key, label, question, look = "" } = {}) {
  const onclick = (event) => event.detail < 2 && press(act, key, question); // a slow double click is counted
  return h(`button.${look}`, { type: "button", "aria-label": label, onclick, ...controlState(key) }, text);
}

/** A button that calls the API. What it changes arrives over the event stream. A read-only page has none. */
export function action(text, method, target, { body, onReply, ...terms } = {}) {
  const act = () => call(method, target, { body }).then(onReply);
  return mayAct() && button(text, act, { key: `${method} ${target}`, ...terms });
}
