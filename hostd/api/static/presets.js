// A form for each preset, with when its schedules next run it.

import { call } from "./api.js";
import { box, mayAct } from "./box.js";
import { h } from "./dom.js";
import { moment, sentence, words } from "./format.js";
import { card, controlState, press, toast } from "./parts.js";

const refusals = new Map(); // by form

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
  const onQueued = (job) => toast(`${preset.name} is job ${job.id}.`);
  return h("li", { "data-key": preset.name }, presetForm(preset, { about, onQueued }));
}

/** `values` fill it in, in place of the defaults. `key` tells it from the preset's other forms. */
export function presetForm(preset, { about, onQueued, key = preset.name, verb = "Run", values = {} }) {
  const onsubmit = (event) => {
    event.preventDefault();
    press(() => run(preset, new FormData(event.target), key, onQueued), key);
  };
  const fields = preset.params.map((each) => field(each, values[each.name] ?? each.default));
  return h(
    "form.preset",
    { "data-key": key, "aria-label": preset.name, onsubmit, oninput: () => void refusals.delete(key) },
    about,
    mayAct() && fields.length > 0 && h("div.fields", {}, fields),
    mayAct() && h("button", { "aria-label": `${verb} ${preset.name}`, ...controlState(key) }, verb),
    refusals.has(key) && h("p.note.error", { role: "alert" }, refusals.get(key)),
  );
}

function field(parameter, value) {
  const { name, type, required, choices } = parameter;
  const label = (input) =>
    h(`label.${type}`, { title: parameter.description }, h("span", {}, sentence(words(name))), input);
  if (type === "boolean") return label(h("input", { name, type: "checkbox", checked: value === true }));
  if (type === "text" && /[\r\n]/.test(value)) return label(h("textarea", { name, required, rows: 3 }, value));
  if (type === "text") return label(h("input", { name, required, value, autocomplete: "off" }));
  if (type === "choice") {
    const options = choices.map((each) => h("option", { value: each, selected: each === value }, each));
    return label(h("select", { name, required }, !choices.includes(value) && h("option", { value: "" }), options));
  }
  const range = { min: parameter.minimum, max: parameter.maximum, step: type === "integer" ? 1 : "any" };
  return label(h("input", { name, type: "number", required, value, ...range }));
}

async function run(preset, typed, key, onQueued) {
  const params = {};
  for (const { name, type } of preset.params) {
    const text = typed.get(name);
    if (type === "boolean") params[name] = text !== null;
    else if (text || type === "text") params[name] = text; // a number too, which JavaScript might round
  }
  refusals.delete(key);
  try {
    onQueued(await call("POST", "v1/jobs", { body: { preset: preset.name, params } }));
  } catch (error) {
    if (!error.status) throw error;
    refusals.set(key, error.message);
  }
}
