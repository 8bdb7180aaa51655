// Each pool as one bar, and the readings beside it.

import { box } from "./box.js";
import { h } from "./dom.js";
import { joined, size } from "./format.js";

const KINDS = { unified: "unified memory", discrete: "host memory", host: "memory" };
export const PARTS = {
  services: "Services",
  jobs: "Jobs",
  others: "Others",
  promised: "Promised",
  grantable: "Grantable",
  floor: "Floor",
};

/** Split a pool, or a sample of one, into the parts of the bar. */
export function partsOf(figures, totalBytes) {
  return {
    services: figures.services_bytes,
    jobs: figures.leases_bytes,
    others: Math.max(0, totalBytes - figures.available_bytes - figures.services_bytes - figures.leases_bytes),
    promised: figures.promised_bytes,
    grantable: figures.grantable_bytes ?? 0,
    floor: figures.floor_bytes,
  };
}

export const memoryView = () =>
  h("section.card", { "data-key": "memory", "aria-label": "Memory" }, box.status.pools.map(poolView), readings());

function poolView(pool) {
  const device = box.status.devices.find((each) => each.pool === pool.name);
  const what = pool.name === "host" ? (KINDS[box.status.memory.kind] ?? "memory") : `on ${device?.name ?? pool.name}`;
  const headline = h(
    "h2.headline",
    {},
    h("strong", {}, size(pool.grantable_bytes)),
    h("span", {}, ` grantable of ${size(pool.total_bytes)} ${what}`),
  );
  if (pool.available_bytes === null) return h("div.pool", {}, headline, h("div.bar"));
  const parts = Object.entries(partsOf(pool, pool.total_bytes));
  let leftBytes = pool.total_bytes; // when the pool is overdrawn, the last parts, the floor among them, are cut short
  const segments = parts.map(([name, bytes]) => {
    const shownBytes = Math.min(bytes, leftBytes);
    leftBytes -= shownBytes;
    const width = `${(100 * shownBytes) / pool.total_bytes}%`;
    const shares = name === "services" && serviceShares(pool);
    return h(`div.${name}`, { style: { width }, title: `${PARTS[name]}: ${size(bytes)}` }, shares);
  });
  const legend = parts.map(([name, bytes]) =>
    h("div", {}, h("dt", {}, h(`i.swatch.${name}`), PARTS[name]), h("dd", {}, size(bytes))),
  );
  return h("div.pool", {}, headline, h("div.bar", { "aria-hidden": "true" }, segments), h("dl.legend", {}, legend));
}

/** Name each service within the part of the bar that they hold together. */
const serviceShares = (pool) =>
  box.status.services
    .filter((each) => each.pool === pool.name && each.used_bytes > 0)
    .map(({ name, used_bytes: usedBytes }) => {
      const style = { width: `${(100 * usedBytes) / pool.services_bytes}%` };
      return h("div", { style, title: `${name}: ${size(usedBytes)}` }, h("span", {}, name));
    });

function readings() {
  const { devices, slots, memory } = box.status;
  const known = (value, unit) => value != null && `${Math.round(value)}${unit}`;
  const reading = (name, text) => text && h("li", {}, h("span.muted", {}, `${name} `), text);
  return h(
    "ul.readings",
    {},
    devices.map((gpu) =>
      reading(
        gpu.name ?? `GPU ${gpu.index}`,
        joined(known(gpu.utilization_percent, "% busy"), known(gpu.temperature_c, " °C"), known(gpu.power_w, " W")),
      ),
    ),
    reading("Slots", joined(...slots.map((slot) => `${slot.name} ${slot.taken}/${slot.total}`))),
    reading("Memory pressure", known(memory.pressure_percent, "%")),
  );
}
