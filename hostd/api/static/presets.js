// A form for each preset, with when its schedules next run it.

import { call } from "./api.js";
import { box, changed, mayAct } from "./box.js";
import { h } from "./dom.js";
import { moment, sentence, words } from "./format.js";
import { card, toast } from "./parts.js";

const errors = new Map();
const beingSent = new Set();

export const presetsView = () =>
  box.presets.length > 0 && card("Presets", {}, h("ul.rows", {}, box.presets.map(presetRow)));

function presetRow(preset) {
  const schedules = box.schedules.filter((schedule) => schedule.preset === preset.name);
  const about = h(
    "div.about",
    {},
    h("span.name", {}, preset.name),
    h("p.muted", {}, preset.description ?? preset.kind),
    schedules.map((each) => [
      each.next_run_at && h("p.muted", {}, `${each.name}: next at ${moment(each.next_run_at)}`),
      each.detail && h("p.note", {}, each.detail),
    ]),
  );
  const onsubmit = (event) => (event.preventDefault(), run(preset, event.currentTarget));
  const form = h(
    "form",
    { "aria-label": preset.name, onsubmit },
    about,
    mayAct() && preset.params.length > 0 && h("div.fields", {}, preset.params.map(field)),
    mayAct() && h("button", { "aria-label": `Run ${preset.name}` }, "Run"),
    errors.has(preset.name) && h("p.note.error", { role: "alert" }, errors.get(preset.name)),
  );
  return h("li", { "data-key": preset.name }, form);
}

function field(parameter) {
  const { name, type, required, default: preset } = parameter;
  const label = (input) =>
    h(`label.${type}`, { title: parameter.description }, h("span", {}, sentence(words(name))), input);
  if (type === "boolean") return label(h("input", { name, type: "checkbox", checked: preset === true }));
  if (type === "text") return label(h("input", { name, required, value: preset, autocomplete: "off" }));
  if (type === "choice") {
    const options = parameter.choices.map((value) => h("option", { value, selected: value === preset }, value));
    return label(h("select", { name, required }, preset === null && h("option", { value: "" }), options));
  }
  const range = { min: parameter.minimum, max: parameter.maximum, step: type === "integer" ? 1 : "any" };
  return label(h("input", { name, type: "number", required, value: preset, ...range }));
}

async function run(preset, form) {
  if (beingSent.has(preset.name)) return; // a double tap means one job
  const typed = new FormData(form);
  const params = {};
  for (const { name, type } of preset.params) {
    const text = typed.get(name);
    if (type === "boolean") params[name] = text !== null;
    else if (type === "text") params[name] = text;
    else if (text) params[name] = type === "choice" ? text : Number(text);
  }
  beingSent.add(preset.name);
  try {
    const job = await call("POST", "v1/jobs", { body: { preset: preset.name, params } });
    errors.delete(preset.name);
    toast(`${preset.name} is job ${job.id}.`);
  } catch (error) {
    errors.set(preset.name, error.message);
  }
  beingSent.delete(preset.name);
  changed();
}
