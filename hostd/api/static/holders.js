// What holds memory besides jobs: services, and the leases that programs and the owner have taken.

import { now, path } from "./api.js";
import { box } from "./box.js";
import { h } from "./dom.js";
import { age, duration, joined, moment, percent, sentence, size, sizeWithGpu } from "./format.js";
import { action, badge, card, empty, meter, toast } from "./parts.js";

const ACTIONS_BY_STATE = {
  down: ["start"],
  starting: ["stop"],
  ready: ["sleep", "restart", "stop"],
  asleep: ["wake", "stop"],
  stuck: ["restart", "stop"],
};
const UNDER_WAY = { up: "coming up", lent: "being lent", asleep: "going to sleep", stopped: "stopping" };

export function servicesView() {
  const { services, gateway } = box.status;
  const none = empty("No model server is running. One appears here when it starts.");
  const aside = gateway && h("span.muted", {}, `gateway ${gateway}`);
  return card("Services", { aside }, services.length ? h("ul.rows", {}, services.map(serviceRow)) : none);
}

const isUsing = (service) => service.state !== "down" && service.used_bytes !== null;

/** A figure that only repeats the size is left out. */
function memoryLine(service) {
  const [own, used, share] = [service.size_bytes, service.used_bytes, service.share_bytes].map((n) => n && size(n));
  const holdsItsSize = isUsing(service) && used === own;
  return joined(
    service.kind,
    own && !holdsItsSize && `size ${own}`,
    isUsing(service)
      ? `uses ${size(service.used_bytes)}${share ? ` of ${share}` : ""}`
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

function serviceBadges({ state, goal, lent, changing, on_demand: isOnDemand }) {
  const underWay = isOnDemand && goal === "asleep" ? "giving way" : UNDER_WAY[goal];
  const isStopped = goal === "stopped" && !changing; // so no request starts it
  const demand = isOnDemand && (isStopped ? "stopped" : "on demand");
  return [state, lent && "lent", demand, changing && state !== "starting" && underWay];
}

function serviceRow(service) {
  const { name, state, used_bytes: usedBytes, share_bytes: shareBytes } = service;
  const lines = [memoryLine, useLine, loadLine, namesLine].map((line) => line(service)).filter(Boolean);
  const badges = serviceBadges(service);
  const title = h("div.title", {}, h("span.name", {}, name), badges.filter(Boolean).map(badge));
  const isWanted = state === "down" && service.goal === "up" && service.changing; // its start waits for room
  const isAllowed = (verb) => service.actions.includes(verb === "restart" ? "start" : verb);
  const verbs = (isWanted ? ["stop"] : ACTIONS_BY_STATE[state]).filter(isAllowed);
  return h(
    "li",
    { "data-key": name },
    h(
      "div.about.wide",
      {},
      title,
      lines.map((line) => h("p.muted", {}, line)),
    ),
    h(
      "div.buttons",
      {},
      isAllowed("wake") && (service.lent || ["asleep", "down"].includes(state)) && wakeNowButton(name),
      verbs.map((verb) => serviceButton(name, verb)),
    ),
    isUsing(service) && shareBytes > 0 && meter(usedBytes / shareBytes, "services", "Share in use"),
    service.reason && h("p.note", {}, sentence(service.reason.message)),
    service.detail && h(`p.note.${service.failed ? "error" : ""}`, {}, service.detail),
  );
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

export function gpuHoldersView() {
  const row = ({ pid, name, used_bytes: usedBytes }) =>
    h(
      "li",
      { "data-key": pid },
      h("div.about", {}, h("span.name", {}, name), h("p.muted", {}, joined(`uses ${size(usedBytes)}`, `PID ${pid}`))),
    );
  const holders = box.status.other_gpu_holders;
  return holders.length > 0 && card("Also on the GPU", {}, h("ul.rows", {}, holders.map(row)));
}

export function leasesView() {
  const leases = box.status.leases.filter((lease) => !lease.job_id);
  return leases.length > 0 && card("Leases", {}, h("ul.rows", {}, leases.map(leaseRow)));
}

function leaseRow(lease) {
  const granted = sizeWithGpu(lease.memory_bytes, lease.gpu_memory_bytes);
  const figures = joined(
    lease.used_bytes === null ? `holds ${granted}` : `uses ${size(lease.used_bytes)} of ${granted}`,
    lease.container ?? (lease.pid && `PID ${lease.pid}`),
    lease.expires_at && `${duration(lease.expires_at - now())} left`,
  );
  const terms = { label: `Release ${lease.name}`, question: `Release the ${granted} of ${lease.name}?` };
  return h(
    "li",
    { "data-key": lease.id },
    h("div.about", {}, h("span.name", {}, lease.name), h("p.muted", {}, figures)),
    action("Release", "DELETE", path("leases", lease.id), terms),
  );
}
