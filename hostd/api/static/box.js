// What the page knows of the box, and keeping that current.

import { call, events, token } from "./api.js";
import { refreshOutlook } from "./outlook.js";

const RETRY_MS = 1000;
const PLAN_REFRESH_MS = 3000;
const SLOW_REFRESH_MS = 60_000;
export const FINISHED_JOBS_KEPT = 200;

const unknown = () => ({
  me: null,
  status: null,
  jobs: new Map(),
  samples: [],
  marks: [],
  swaps: [],
  justFinished: [], // the jobs that `marks` is too old to have
  fits: [],
  plan: null,
  presets: [],
  schedules: [],
});

export const box = {
  ...unknown(),
  link: "connecting", // or "live", or "offline"
  finishedVersion: 0, // rises whenever the set of finished jobs may have changed
};

const changes = new EventTarget();
export const onChange = (listener) => changes.addEventListener("change", listener);
export const changed = () => changes.dispatchEvent(new Event("change"));

export const jobsIn = (state) => [...box.jobs.values()].filter((job) => job.state === state);
export const mayAct = () => box.me?.read_only === false;

let connection = new AbortController();

export function reconnect() {
  connection.abort();
  connection = new AbortController();
  if (box.link === "live" || !token.get()) box.link = "connecting";
  if (!token.get()) Object.assign(box, unknown());
  // A tab out of sight lets go: it would drain a phone, and a browser allows only six connections to the box.
  else if (!document.hidden) follow(connection);
  changed();
}

async function follow(own) {
  const secret = token.get();
  const timers = [
    setInterval(refreshPlan, PLAN_REFRESH_MS),
    setInterval(refreshFits, PLAN_REFRESH_MS),
    setInterval(refreshSlowly, SLOW_REFRESH_MS),
  ];
  try {
    const news = await events(own); // before the lists, so that nothing falls between the two
    await Promise.all([loadJobs(), refreshSlowly(), call("GET", "v1/sign-in").then((me) => (box.me = me))]);
    refreshPlan();
    for await (const event of news) takeIn(event);
  } catch (error) {
    if (error.status === 401 && token.get() === secret) token.forget();
  }
  timers.forEach(clearInterval);
  if (own !== connection) return;
  box.link = "offline";
  changed();
  setTimeout(() => own === connection && reconnect(), token.get() ? RETRY_MS : 0);
}

const serviceStates = (status) => status?.services.map((each) => `${each.state} ${each.changing}`).join();

function takeIn({ type, data }) {
  if (type === "job" && data.state === "finished") box.justFinished.push(data);
  if (type === "status") {
    const hasChanged = serviceStates(box.status) !== serviceStates(data);
    Object.assign(box, { status: data, link: "live" });
    if (hasChanged) {
      box.fits = [];
      refreshFits();
    }
  } else if (type === "job") {
    const hasMoved = box.jobs.get(data.id)?.state !== data.state;
    if (hasMoved && data.state !== "running") box.finishedVersion++; // a queued job may be a finished one, retried
    box.jobs.set(data.id, data);
    const finished = jobsIn("finished").sort((a, b) => b.finished_at - a.finished_at);
    finished.slice(FINISHED_JOBS_KEPT).forEach((job) => box.jobs.delete(job.id));
    if (hasMoved) refreshPlan();
  }
  changed();
}

async function loadJobs() {
  const jobs = new Map();
  for (const [state, limit] of Object.entries({ queued: 1000, running: 1000, finished: FINISHED_JOBS_KEPT })) {
    for (const job of (await call("GET", `v1/jobs?state=${state}&limit=${limit}`)).jobs) jobs.set(job.id, job);
  }
  box.jobs = jobs;
  box.finishedVersion++;
}

// These leave a failure to the event stream, which notices a lost box and a revoked token too.

async function refreshSlowly() {
  const marked = new Set(box.justFinished);
  const [history, presets] = await Promise.allSettled([call("GET", "v1/history"), call("GET", "v1/presets")]);
  Object.assign(box, history.value, presets.value);
  if (history.value) box.justFinished = box.justFinished.filter((job) => !marked.has(job));
  changed();
}

let isFitting = false;

/** Ask what starting each service would displace. An answer that the services have overtaken is not shown. */
async function refreshFits() {
  if (isFitting || !box.status?.services.some((each) => ["down", "asleep"].includes(each.state))) return;
  isFitting = true;
  const asked = serviceStates(box.status);
  const reply = await call("GET", "v1/fit/services").catch(() => null);
  isFitting = false;
  if (asked !== serviceStates(box.status)) return refreshFits();
  box.fits = reply?.fits ?? [];
  changed();
}

let isPlanning = false;

async function refreshPlan() {
  if (isPlanning) return;
  isPlanning = true;
  const hasWork = [...box.jobs.values()].some((job) => job.state !== "finished");
  box.plan = hasWork ? await refreshOutlook(box.jobs).catch(() => null) : null;
  isPlanning = false;
  changed();
}
