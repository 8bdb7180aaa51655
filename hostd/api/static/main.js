// The page as a whole: what it shows for each address, and when it is drawn.

import { token } from "./api.js";
import { box, changed, onChange, reconnect } from "./box.js";
import { h, patch } from "./dom.js";
import { failuresView, finishedView } from "./finished.js";
import { historyView } from "./history.js";
import { gpuHoldersView, leasesView } from "./holders.js";
import { jobView, showJob } from "./job.js";
import { queueView } from "./jobs.js";
import { memoryView } from "./memory.js";
import { action } from "./parts.js";
import { planView } from "./plan.js";
import { presetsView } from "./presets.js";
import { servicesView } from "./services.js";
import { signInView, signInWithCode, signOut } from "./sign-in.js";
import { swapsView } from "./swaps.js";

const inAddress = (name) => new URLSearchParams(location.hash.slice(1)).get(name);
const shownJobId = () => inAddress("job")?.match(/^\d+$/)?.[0] ?? null;

function header() {
  const { status, me } = box;
  const [verb, route] = status?.paused ? ["Resume", "v1/resume"] : ["Pause", "v1/pause"];
  return h(
    "header.top",
    {},
    h("img", { src: "static/icon.svg", alt: "", width: 28, height: 28 }),
    h("h1", {}, status?.name ?? "hostd"),
    status && h(`span.pulse.${box.link}`, {}, box.link),
    me?.read_only && h("span.badge", {}, "read-only"),
    status && action(verb, "POST", route, { label: `${verb} admissions`, look: status.paused ? "primary" : "" }),
  );
}

function banners() {
  const banner = (tone, text) => h(`p.banner.${tone}`, {}, text);
  return h(
    "div.banners",
    { "data-key": "banners", role: "status" },
    box.link === "offline" && banner("bad", "The box is not answering. This page will catch up when it does."),
    box.status?.paused && banner("warn", "Admissions are paused. Running work carries on, and new work waits."),
    box.status?.warnings.map((warning) => banner("warn", warning.message)),
  );
}

const overview = () => [
  failuresView(),
  memoryView(),
  historyView(),
  h(
    "div.columns",
    {},
    h("div", {}, servicesView()),
    h("div", {}, queueView(), planView(), finishedView(), presetsView()),
    h("div", {}, swapsView(), gpuHoldersView(), leasesView()),
  ),
];

const footer = () =>
  h(
    "footer",
    {},
    box.status && h("span", {}, `hostd ${box.status.version} · signed in as ${box.me.name}`),
    h("button.link", { type: "button", onclick: signOut }, "Sign out"),
  );

function draw() {
  const page = document.getElementById("page");
  const jobId = token.get() && shownJobId();
  showJob(jobId);
  document.title = box.status ? `${box.status.name} · hostd` : "hostd";
  if (!token.get()) return patch(page, header(), h("main", { "data-key": "sign in" }, signInView()));
  const content = box.status && (jobId ? jobView(jobId) : overview());
  patch(page, header(), h(`main.${box.link}`, { "data-key": `job ${jobId}` }, banners(), content), footer());
}

/** A code leaves the address before anything else happens. */
async function takeCode() {
  const code = inAddress("code");
  if (code === null) return;
  history.replaceState(null, "", location.pathname);
  await signInWithCode(code);
}

let overviewTop = 0;

/** A job opens at its top, and the overview comes back where it was left, which may be far down a list. */
function navigate() {
  takeCode();
  draw();
  scrollTo(0, shownJobId() ? 0 : overviewTop);
}

await takeCode();

let frame;
onChange(() => (frame ??= requestAnimationFrame(() => ((frame = null), draw()))));
setInterval(changed, 1000); // ages and the time axes move by themselves
addEventListener("hashchange", navigate);
addEventListener("click", () => shownJobId() || (overviewTop = scrollY));
addEventListener("keydown", (event) => event.key === "Escape" && shownJobId() && (location.hash = ""));
addEventListener("storage", reconnect); // another tab signed in or out
document.addEventListener("visibilitychange", () => (reconnect(), draw()));
reconnect();
