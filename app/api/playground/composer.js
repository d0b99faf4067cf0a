// The Generate form: shows the fields of the chosen mode, and turns them into a request.

import { copyAsCurl } from "./curl.js";
import { $, errorMessage, fill, h, refill, setOptions, submitOnControlEnter } from "./dom.js";
import { Drop } from "./drop.js";
import { has, modelsAs, onModels } from "./engines.js";
import { withArticle } from "./format.js";
import { fits, MODES, requestFor } from "./modes.js";
import { defaultsFor, PRESET_FIELDS, presetsFor } from "./presets.js";
import { start } from "./stage.js";

const USUAL_DOMAIN = "droid_lerobot";

const form = $("#composer");
const fields = form.elements;
const inputs = [...form.querySelectorAll("[name]:not([name=mode])")];
const reference = new Drop($("#reference"), $("#generate"), followReference);
let preset = "Standard";
let isSending = false;

const generator = () => modelsAs("generator").find(({ id }) => id === fields.model.value);

/** Sets the form up to remix or extend a job. */
export function startFrom(job, mode) {
  if (!generator()) return;
  reference.pick(job);
  fields.mode.value = mode;
  fields.prompt.value = job.prompt;
  fields.seed.value = "";
  arrange();
  fields.prompt.focus();
}

function followReference(value) {
  if (!generator()) return;
  const offered = [...fields.mode.options].map((option) => option.value);
  const isPlain = fields.mode.value.endsWith("_to_video") || fields.mode.value === "remix";
  if ((value || isPlain) && !fits(fields.mode.value, value)) {
    fields.mode.value = offered.find((mode) => mode !== "text_to_image" && fits(mode, value)) ?? fields.mode.value;
  }
  showError(null);
  arrange();
}

function arrange() {
  setOptions(
    fields.model,
    modelsAs("generator").map(({ id }) => id),
  );
  form.hidden = !generator();
  $("#no-generator").hidden = !form.hidden;
  if (form.hidden) return;
  const { generation, loras } = generator();
  const modes = Object.keys(MODES).filter((name) => MODES[name].isDerived || generation.modes.includes(name));
  const domains = Object.keys(generation.domains).sort((a, b) => (b === USUAL_DOMAIN) - (a === USUAL_DOMAIN));
  setOptions(fields.mode, modes, (name) => MODES[name].label);
  setOptions(fields.domain_name, domains);
  setOptions(fields.lora, ["", ...loras], (name) => name || "None");

  const mode = MODES[fields.mode.value];
  const isJudged = has("reasoner") && fields.best_of.valueAsNumber > 1;
  const applies = {
    model: fields.model.length > 1,
    lora: loras.length > 0,
    generate_sound: generation.sound,
    num_inference_steps: !generation.fixed_steps,
    guidance_scale: !generation.fixed_steps,
    enhance_prompt: has("reasoner"),
    best_of: has("reasoner"),
    min_score: isJudged,
    criteria: isJudged,
  };
  for (const input of inputs) {
    input.disabled = input.closest("label").hidden = !(
      mode.fields.includes(input.name) &&
      (applies[input.name] ?? true)
    );
  }
  $("#mode-hint").textContent = mode.hint ?? "";
  // A reference that the mode does not use stays out of sight, and out of the request.
  $("#reference").hidden = !mode.needs && (Boolean(reference.value) || fields.mode.value === "text_to_image");
  reference.invitation =
    mode.needs === "render"
      ? "Pick the render to remix"
      : `Drop ${withArticle(mode.needs ?? "image or video to start from")}`;
  showDefaults(mode, generation);
  showPresets(presetsFor(fields.mode.value, generation));
  showGivenSettings();
}

/** So that nothing in the folded part takes effect unseen. */
function showGivenSettings() {
  const given = inputs.filter((input) => input.closest("details") && !input.disabled && input.value);
  const labelOf = (input) => input.closest("label").firstChild.data.trim().toLowerCase();
  $("#settings-given").textContent = given.map((input) => `${labelOf(input)} ${input.value}`).join(", ");
}

function showDefaults(mode, generation) {
  const defaults = defaultsFor(fields.mode.value, generation);
  const hasOwn = mode.isAction || mode.isDerived || fields.mode.value === "transfer";
  for (const name of ["size", "num_frames", "fps", "num_inference_steps", "guidance_scale"]) {
    const followsReference = (name === "size" && mode.needs) || (name === "fps" && mode.needs === "video");
    fields[name].placeholder = hasOwn || followsReference ? "Automatic" : defaults[name];
  }
  fields.prompt.placeholder = mode.example;
  fields.seed.placeholder = mode.isDerived ? "The source's" : "Random";
  fields.raw_action_dim.placeholder = generation.domains[fields.domain_name.value] ?? "Needed";
}

function showPresets(presets) {
  const names = Object.keys(presets);
  if (preset && !presets[preset]) preset = "Standard";
  if (preset) for (const name of PRESET_FIELDS) fields[name].value = presets[preset]?.[name] || "";
  const chip = (name) => h("label", {}, h("input", { type: "radio", name: "preset", value: name }), name);
  $("#presets").hidden = !names.length;
  refill($("#presets div"), names, () => names.map(chip));
  for (const radio of form.querySelectorAll("[name=preset]")) radio.checked = radio.value === preset;
}

/** The request, or null once the user has been shown what is missing. */
function read() {
  showError(null);
  const invalid = inputs.find((input) => !input.checkValidity());
  if (invalid) {
    pointAt(invalid);
    invalid.reportValidity();
    return null;
  }
  const mode = fields.mode.value;
  const { needs } = MODES[mode];
  if (needs && !fits(mode, reference.value)) {
    showError({ message: `This mode needs ${withArticle(needs)}.` });
    reference.focus();
    return null;
  }
  // Numbers stay text, which the server takes, since a seed can be too large for JavaScript.
  const valueOf = (input) => (input.type === "checkbox" ? input.checked : input.value);
  const values = Object.fromEntries(
    inputs.filter((input) => !input.disabled && valueOf(input)).map((input) => [input.name, valueOf(input)]),
  );
  if (Number(values.best_of) === 1) delete values.best_of;
  return requestFor(mode, values, reference.value);
}

function pointAt(input) {
  input.closest("details")?.setAttribute("open", "");
  input.focus();
}

function showError(error) {
  fill($("#composer-error"), error && errorMessage(error));
  const culprit = inputs.find((input) => !input.disabled && input.name === error?.param?.split(".").pop());
  for (const input of inputs) input.ariaInvalid = input === culprit ? "true" : null;
  if (culprit) pointAt(culprit);
}

function setSending(value) {
  isSending = value;
  // Not `disabled`, which would drop the focus.
  $("#submit").ariaDisabled = String(value);
  $("#submit").textContent = value ? "Sending…" : "Generate";
}

form.addEventListener("input", ({ target }) => {
  if (target.name === "preset") preset = target.value;
  else if (PRESET_FIELDS.includes(target.name)) preset = null;
  arrange();
});

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const request = !isSending && read();
  if (!request) return;
  setSending(true);
  await start(request).catch(showError);
  setSending(false);
});

$("#copy-curl").addEventListener("click", () => {
  const request = read();
  if (request) copyAsCurl(request);
});

submitOnControlEnter(form);
onModels(arrange);
