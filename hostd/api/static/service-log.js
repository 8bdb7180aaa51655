// The end of a service's output, in its row. It opens by itself when the service fails.

import { call, path } from "./api.js";
import { changed } from "./box.js";
import { h } from "./dom.js";
import { commandLine } from "./format.js";
import { Log } from "./log.js";

const LINES = 200;
const REFRESH_MS = 2000;

const choices = new Map(); // by service, whether the reader opened or closed its log, and in which case
const shown = new Map(); // by service

const hasLog = (service) => service.actions.includes("start"); // hostd reads it through what launches the service

export function isLogOpen(service) {
  const choice = choices.get(service.name);
  return hasLog(service) && (choice?.isOpen || (service.failed && !choice?.hadFailed));
}

export function logButton(service) {
  const isOpen = isLogOpen(service);
  const onclick = () => (choices.set(service.name, { isOpen: !isOpen, hadFailed: service.failed }), changed());
  const terms = { type: "button", "aria-label": `Log of ${service.name}`, "aria-expanded": String(isOpen), onclick };
  return hasLog(service) && h("button.link", terms, isOpen ? "Hide log" : "Log");
}

/** Drawing a log is what keeps it current, so none is fetched while it is closed or out of view. */
export function serviceLogView(service) {
  const { name } = service;
  if (!service.failed && choices.get(name)?.isOpen === false) choices.delete(name); // the next failure opens it again
  if (!isLogOpen(service)) return void shown.delete(name);
  if (!shown.has(name)) shown.set(name, { log: new Log(), note: "Loading…", dueAt: 0 });
  const own = shown.get(name);
  if (performance.now() >= own.dueAt) refresh(name, own);
  return h(
    "div.service-log",
    { "data-key": "log" },
    own.note && h("p.muted", {}, own.note),
    !own.log.isEmpty && own.log.view(commandLine(["hostd", "service", "logs", name]), `Output of ${name}`),
  );
}

async function refresh(name, own) {
  own.dueAt = Infinity;
  try {
    const { lines } = await call("GET", `${path("services", name, "log")}?lines=${LINES}`);
    own.log.replace(lines.join("\n"));
    own.note = lines.length ? lines.length === LINES && `The last ${LINES} lines:` : "It has printed nothing.";
  } catch (error) {
    own.note = error.message;
  }
  own.dueAt = performance.now() + REFRESH_MS;
  changed();
}
