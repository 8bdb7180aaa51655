// What holds memory besides jobs and services: other programs on the GPU, and leases.

import { now, path } from "./api.js";
import { box } from "./box.js";
import { h } from "./dom.js";
import { duration, joined, size, sizeWithGpu, useLines } from "./format.js";
import { action, card } from "./parts.js";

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
  const uses = lease.used_bytes === null ? [`Holds ${granted}`] : useLines(lease);
  const figures = joined(
    uses.pop(),
    lease.container ?? (lease.pid && `PID ${lease.pid}`),
    lease.expires_at && `${duration(lease.expires_at - now())} left`,
  );
  const lines = [...uses, figures].map((line) => h("p.muted", {}, line));
  const terms = { label: `Release ${lease.name}`, question: `Release the ${granted} of ${lease.name}?` };
  return h(
    "li",
    { "data-key": lease.id },
    h("div.about", {}, h("span.name", {}, lease.name), lines),
    action("Release", "DELETE", path("leases", lease.id), terms),
  );
}
