// The model servers: which are loaded, and what starting each of the others would displace.

import { now, path } from "./api.js";
import { box } from "./box.js";
import { h } from "./dom.js";
import { age, duration, joined, moment, percent, sentence, size } from "./format.js";
import { action, badge, card, empty, meter, toast } from "./parts.js";
import { isLogOpen, logButton, serviceLogView } from "./service-log.js";

const ACTIONS_BY_STATE = {
  down: ["start"],
  starting: ["stop"],
  ready: ["sleep", "restart", "stop"],
  asleep: ["wake", "stop"],
  stuck: ["restart", "stop"],
};
const UNDER_WAY = { up: "coming up", lent: "being lent", asleep: "going to sleep", stopped: "stopping" };
const ABOUT_LOG = /(; see |, which ends: ).*/s; // where it is and how it ends, which an open log makes needless
const FULL_SHARE = 0.98; // a meter that is always full says nothing
const NAMES = new Intl.ListFormat("en");

const isLoaded = (service) => !["down", "asleep"].includes(service.state);
const isComingUp = (service) => service.goal === "up" && !isLoaded(service);

export function servicesView() {
  const { services, gateway } = box.status;
  const [loaded, others] = [services.filter(isLoaded), services.filter((each) => !isLoaded(each))];
  const heldBytes = loaded.reduce((sum, each) => sum + (each.used_bytes ?? 0), 0);
  return card(
    "Services",
    { aside: gateway && h("span.muted", {}, `gateway ${gateway}`) },
    group("Loaded", loaded, heldBytes > 0 && size(heldBytes)),
    group("Not loaded", others),
    services.length === 0 && empty("No model server is running. One appears here when it starts."),
  );
}

const group = (title, services, figure) =>
  services.length > 0 &&
  h(
    "div.group",
    { "data-key": title },
    h("h3", {}, joined(title, figure)),
    h("ul.rows", { "aria-label": title }, services.map(serviceRow)),
  );

const isUsing = (service) => service.state !== "down" && service.used_bytes !== null;

/** A figure that only repeats the size is left out. */
function memoryLine(service) {
  const [own, used, share] = [service.size_bytes, service.used_bytes, service.share_bytes].map((n) => n && size(n));
  const holdsItsSize = isUsing(service) && used === own;
  return joined(
    service.kind,
    own && !holdsItsSize && `size ${own}`,
    isUsing(service)
      ? `uses ${size(service.used_bytes)}${share && share !== used ? ` of ${share}` : ""}`
      : share && share !== own && `share ${share}`,
  );
}

function useLine({ last_start: start, last_used_at: usedAt, requests, gateway, pinned_until: pinnedUntil }) {
  return joined(
    pinnedUntil && `kept up until ${moment(pinnedUntil)}`,
    start && `started in ${start.ready_s < 10 ? `${start.ready_s.toFixed(1)}s` : duration(start.ready_s)}`,
    usedAt !== null && `last used ${age(now() - usedAt)}`,
    gateway && `${requests} ${requests === 1 ? "request" : "requests"}`, // only a gateway counts them
  );
}

const loadLine = (service) =>
  joined(
    service.requests_running !== null &&
      `${service.requests_running} running, ${service.requests_waiting ?? 0} waiting`,
    service.kv_cache_usage !== null && `KV cache ${percent(service.kv_cache_usage)}`,
  );

const namesLine = ({ aliases, models, gateway }) =>
  joined(
    aliases.length > 0 && `also called ${aliases.join(", ")}`,
    models.length > 0 && `has loaded ${models.join(", ")}`,
    gateway && gateway !== box.status.gateway && `gateway ${gateway}`,
  );

function serviceBadges({ state, goal, lent, changing, failed, on_demand: isOnDemand }) {
  const underWay = isOnDemand && goal === "asleep" ? "giving way" : UNDER_WAY[goal];
  const isStopped = goal === "stopped" && !changing; // so no request starts it
  const demand = isOnDemand && (isStopped ? "stopped" : "on demand");
  return [state, failed && "failed", lent && "lent", demand, changing && state !== "starting" && underWay];
}

function serviceRow(service) {
  const { name, used_bytes: usedBytes, share_bytes: shareBytes } = service;
  const fit = !isLoaded(service) && !service.changing && box.fits.find((each) => each.service === name);
  const sized = { ...service, size_bytes: fit?.size_bytes ?? service.size_bytes };
  const lines = [joined(memoryLine(sized), useLine(service)), joined(loadLine(service), namesLine(service))];
  const hasShareLeft = isUsing(service) && usedBytes < shareBytes * FULL_SHARE;
  const badges = serviceBadges(service).filter(Boolean).map(badge);
  const detail = isLogOpen(service) ? service.detail?.replace(ABOUT_LOG, "") : service.detail;
  return h(
    "li.service",
    { "data-key": name },
    h("div.title", {}, h("span.name", {}, name), badges, logButton(service)),
    h("div.buttons", {}, buttons(service)),
    h(
      "div.figures",
      {},
      lines.filter(Boolean).map((line) => h("p.muted", {}, line)),
    ),
    hasShareLeft && meter(usedBytes / shareBytes, "services", "Share in use"),
    service.reason && h("p.note", {}, sentence(service.reason.message)),
    detail && h(`p.note.${service.failed ? "error" : ""}`, {}, sentence(detail)),
    serviceLogView(service),
    fit && fitNote(service, fit),
  );
}

/** The daemon's planner has decided all of this. Here it is only put into words. */
function fitNote(service, { verdict, message, displaces, interrupts }) {
  const doing = service.state === "asleep" ? "Waking it" : "Starting it";
  const unloaded = (isAtOnce) => displaces.filter((each) => each.is_at_once === isAtOnce).map((each) => each.service);
  const effect = (verb, names, when = "") => names.length > 0 && `${verb} ${NAMES.format(names)}${when}`;
  const jobs = interrupts.map((job) => `job ${job.job_id} (${job.name})`);
  const effects = [
    effect("unloads", unloaded(true)),
    effect("unloads", unloaded(false), " after a wait"),
    effect("interrupts", jobs),
  ].filter(Boolean);
  if (effects.length) return h("p.note.fit.warn", {}, `${doing} ${effects.join(", and ")}.`);
  if (verdict === "now") return h("p.note.fit.good", {}, `${doing} displaces nothing.`);
  if (verdict === "later") return h("p.note.fit", {}, `${doing} would wait. ${sentence(message)}.`);
  return !service.failed && h("p.note.fit.bad", {}, `It ${message}.`);
}

function buttons(service) {
  const isAllowed = (verb) => service.actions.includes(verb === "restart" ? "start" : verb);
  const verbs = isComingUp(service) ? ["stop"] : ACTIONS_BY_STATE[service.state];
  // Waking it now also keeps it up, which is of use even if a request has begun to wake it.
  const isAway = service.lent || service.state === "asleep" || (service.state === "down" && !service.goal);
  return [
    isAway && isAllowed("wake") && wakeNowButton(service.name),
    verbs.filter(isAllowed).map((verb) => serviceButton(service.name, verb)),
  ];
}

function serviceButton(name, verb) {
  const label = `${sentence(verb)} ${name}`;
  return action(sentence(verb), "POST", path("services", name, verb), {
    label,
    question: ["stop", "restart"].includes(verb) && `${label}?`,
  });
}

function wakeNowButton(name) {
  const terms = { label: `Wake now: ${name}`, body: { now: true }, onReply: (woken) => toast(wakeNews(woken)) };
  return action("Wake now", "POST", path("services", name, "wake"), terms);
}

function wakeNews({ name, interrupted, awaited, pinned_until: pinnedUntil }) {
  const end = ({ ends_at: at, is_guess: isGuess }) =>
    at ? `it should end by ${moment(at)}${isGuess ? " (a guess)" : ""}` : "nothing says when it will end";
  return [
    ...awaited.map((each) => `${each.name} cannot be interrupted, and ${end(each)}.`),
    ...interrupted.map((each) => `${each.name} ${awaited.length ? "will then be" : "is"} interrupted.`),
    pinnedUntil && `${name} is kept up until ${moment(pinnedUntil)}.`,
  ]
    .filter(Boolean)
    .join(" ");
}
