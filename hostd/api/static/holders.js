// What holds memory besides jobs: services, and the leases that programs and the owner have taken.

import { now, path } from "./api.js";
import { box } from "./box.js";
import { h } from "./dom.js";
import { duration, joined, percent, sentence, size, sizeWithGpu } from "./format.js";
import { action, badge, card, empty, meter } from "./parts.js";

const ACTIONS_BY_STATE = {
  down: ["start"],
  starting: ["stop"],
  ready: ["sleep", "stop"],
  asleep: ["wake", "stop"],
  stuck: ["stop"],
};
const UNDER_WAY = { up: "coming up", lent: "being lent", asleep: "going to sleep", stopped: "stopping" };

export function servicesView() {
  const { services } = box.status;
  const none = empty("No model server is running. One appears here when it starts.");
  return card("Services", {}, services.length ? h("ul.rows", {}, services.map(serviceRow)) : none);
}

function serviceRow(service) {
  const { name, state, used_bytes: usedBytes, share_bytes: shareBytes } = service;
  const isUsing = state !== "down" && usedBytes !== null;
  const figures = joined(
    service.kind,
    isUsing
      ? `uses ${size(usedBytes)}${shareBytes ? ` of ${size(shareBytes)}` : ""}`
      : shareBytes && `share ${size(shareBytes)}`,
  );
  const load = joined(
    service.requests_running !== null &&
      `${service.requests_running} running, ${service.requests_waiting ?? 0} waiting`,
    service.kv_cache_usage !== null && `KV cache ${percent(service.kv_cache_usage)}`,
    service.gateway && `gateway ${service.gateway}`,
  );
  const badges = [state, service.lent && "lent", service.changing && state !== "starting" && UNDER_WAY[service.goal]];
  const title = h("div.title", {}, h("span.name", {}, name), badges.filter(Boolean).map(badge));
  const isWanted = state === "down" && service.goal === "up" && service.changing; // its start waits for room
  const verbs = (isWanted ? ["stop"] : ACTIONS_BY_STATE[state]).filter((verb) => service.actions.includes(verb));
  return h(
    "li",
    { "data-key": name },
    h("div.about", {}, title, h("p.muted", {}, figures), load && h("p.muted", {}, load)),
    h(
      "div.buttons",
      {},
      verbs.map((verb) => serviceButton(name, verb)),
    ),
    isUsing && shareBytes > 0 && meter(usedBytes / shareBytes, "services", "Share in use"),
    service.reason && h("p.note", {}, sentence(service.reason.message)),
    service.detail && h(`p.note.${service.failed ? "error" : ""}`, {}, service.detail),
  );
}

function serviceButton(name, verb) {
  const label = `${sentence(verb)} ${name}`;
  return action(sentence(verb), "POST", path("services", name, verb), {
    label,
    question: verb === "stop" && `${label}?`,
  });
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
