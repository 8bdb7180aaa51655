// Figures in the words that the command line uses.

const MIB = 2 ** 20;
const GIB = 2 ** 30;

export function size(bytes) {
  if (bytes == null) return "unknown";
  if (bytes >= GIB - MIB / 2) return `${(bytes / GIB).toFixed(1)}\u00a0GiB`;
  return bytes > 0 && bytes < MIB ? "under 1\u00a0MiB" : `${Math.round(bytes / MIB)}\u00a0MiB`;
}

export const sizeWithGpu = (bytes, gpuBytes) => size(bytes) + (gpuBytes ? ` + ${size(gpuBytes)} GPU` : "");

/** A line for each pool that a lease uses, since pools are never summed. `job` adds its peaks. */
export function useLines(lease, job) {
  const line = (label, usedBytes, grantedBytes, peakBytes) =>
    joined(
      `${label} ${size(usedBytes)} of ${size(grantedBytes)}`,
      job && `peak ${size(Math.max(usedBytes, peakBytes))}`, // the use may be the later reading
    );
  const hasCard = lease.gpu_memory_bytes > 0 || lease.gpu_used_bytes > 0;
  return [
    hasCard && line(`GPU ${lease.card}:`, lease.gpu_used_bytes, lease.gpu_memory_bytes, job?.gpu_peak_bytes),
    line(hasCard ? "RAM:" : "Uses", lease.used_bytes, lease.memory_bytes, job?.peak_bytes),
  ].filter(Boolean);
}

export function duration(exact_s) {
  const seconds = Math.max(0, Math.round(exact_s));
  const pair = (large, unit, small, smallUnit) => `${large}${unit}${String(small).padStart(2, "0")}${smallUnit}`;
  if (seconds >= 3600) return pair(Math.floor(seconds / 3600), "h", Math.floor(seconds / 60) % 60, "m");
  return seconds >= 60 ? pair(Math.floor(seconds / 60), "m", seconds % 60, "s") : `${seconds}s`;
}

export function age(age_s) {
  const [unit, each_s] = Object.entries({ d: 86400, h: 3600, m: 60 }).find(([, each_s]) => age_s >= each_s) ?? [];
  return unit ? `${Math.floor(age_s / each_s)}${unit} ago` : "just now";
}

const formatter = (options) => new Intl.DateTimeFormat([], { hour: "numeric", minute: "2-digit", ...options });
const [TIME, DAY_AND_TIME] = [formatter({}), formatter({ month: "short", day: "numeric" })];

export const clock = (at) => TIME.format(at * 1000);

/** The time, with its day unless that is today. */
export function moment(at) {
  const isToday = new Date(at * 1000).toDateString() === new Date().toDateString();
  return isToday ? clock(at) : DAY_AND_TIME.format(at * 1000);
}

export const times = (count) => ["once", "twice"][count - 1] ?? `${count} times`;
export const percent = (share) => `${Math.round(share * 100)}%`;
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const words = (code) => code.replaceAll("_", " ");
export const joined = (...parts) => parts.filter(Boolean).join(" · ");

/** A command as a shell would take it. */
export const commandLine = (command) =>
  command.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(" ");
