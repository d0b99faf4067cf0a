// The Generate form: shows the fields of the chosen mode, and turns them into a request.

import { confirmed } from "./dialog.js";
import { $, h, refill, setOptions } from "./dom.js";
import { Drop } from "./drop.js";
import { has, modelsAs, onModels } from "./engines.js";
import { Form } from "./form.js";
import { withArticle } from "./format.js";
import { recall, remember } from "./memory.js";
import { fits, MODES, requestFor } from "./modes.js";
import { defaultsFor, PRESET_FIELDS, presetsFor } from "./presets.js";
import { referenceTo } from "./source.js";
import { start } from "./stage.js";

const USUAL_DOMAIN = "droid_lerobot";
const RANDOM_SEED = "-1";

const reference = new Drop($("#reference"), { onChange: followReference });
const form = new Form($("#composer"), reference, { read, send });
const { fields } = form;
let shownMode;

const generator = () => modelsAs("generator").find(({ id }) => id === fields.model.value);

const presets = () => presetsFor(fields.mode.value, generator().generation);

/** The one whose values the fields have, if any. A size or a length that is typed leaves a draft a draft. */
function chosenPreset() {
  const holds = (values) => PRESET_FIELDS.every((name) => fields[name].value === String(values[name] ?? ""));
  return fields.quality.value ? "Draft" : Object.keys(presets()).find((name) => holds(presets()[name]));
}

export const restoreComposer = () => form.restore(arrange);

/** What only the form has. */
const ownWork = () => `${fields.prompt.value} ${reference.value?.job ? "" : (reference.value?.id ?? "")}`;

async function send(request) {
  const sent = ownWork();
  await start(request);
  remember("sent", sent);
}

/** Sets the form up to remix or extend a job. */
export async function startFrom(job, mode) {
  if (!generator()) return;
  const isUnsent = ownWork().trim() && ownWork() !== recall("sent");
  if (isUnsent && !(await confirmed("Replace what is in the form?", "You have not rendered it.", "Replace"))) return;
  reference.pick(job);
  fields.mode.value = mode;
  fields.prompt.value = job.prompt;
  fields.seed.value = "";
  remember("sent", ownWork());
  arrange();
  fields.prompt.focus();
}

export const showComposerError = (error) => form.showError(error);

function followReference(value) {
  if (!generator()) return;
  const offered = [...fields.mode.options].map((option) => option.value);
  const isPlain = fields.mode.value.endsWith("_to_video") || fields.mode.value === "remix";
  if ((value || isPlain) && !fits(fields.mode.value, value)) {
    fields.mode.value = offered.find((mode) => mode !== "text_to_image" && fits(mode, value)) ?? fields.mode.value;
  }
  form.showError(null);
  arrange();
}

function arrange() {
  form.offerModels("generator");
  if (!generator()) return;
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
  for (const { name } of form.inputs)
    form.offer(name, name === "mode" || (mode.fields.includes(name) && (applies[name] ?? true)));
  $("#mode-hint").textContent = mode.hint ?? "";
  // A reference that the mode does not use stays out of sight, and out of the request.
  $("#reference").hidden = !mode.needs && (Boolean(reference.value) || fields.mode.value === "text_to_image");
  reference.invitation =
    mode.needs === "render"
      ? "Pick the render to remix"
      : `Drop ${withArticle(mode.needs ?? "image or video to start from")}`;
  showPresets();
  showDefaults(mode, generation);
  form.showGivenSettings();
}

const keepsPrompt = () => fields.mode.value === "remix" && fields.prompt.value.trim() === reference.value?.name.trim();

function showDefaults(mode, generation) {
  const defaults = defaultsFor(fields.mode.value, generation);
  const hasOwn = mode.isAction || mode.isDerived || fields.mode.value === "transfer";
  for (const name of ["size", "num_frames", "fps", "num_inference_steps", "guidance_scale"]) {
    const followsReference = (name === "size" && mode.needs) || (name === "fps" && mode.needs === "video");
    const isLowered = fields.quality.value && ["size", "num_inference_steps"].includes(name);
    fields[name].placeholder = hasOwn || followsReference || isLowered ? "Automatic" : defaults[name];
  }
  fields.prompt.placeholder = mode.example;
  fields.seed.placeholder = mode.isDerived && !keepsPrompt() ? "The source's" : "Random";
  fields.raw_action_dim.placeholder = generation.domains[fields.domain_name.value] ?? "Needed";
}

function applyPreset(name) {
  for (const field of PRESET_FIELDS) fields[field].value = presets()[name]?.[field] ?? "";
}

function showPresets() {
  // Another mode or model has other values for the same preset, or lacks it.
  const [names, checked] = [Object.keys(presets()), $("#presets :checked")?.value];
  const mode = `${fields.model.value} ${fields.mode.value}`;
  if (mode !== shownMode && checked && !["Standard", "Draft"].includes(checked)) applyPreset(checked);
  shownMode = mode;
  const chip = (name) => h("label", {}, h("input", { type: "radio", name: "preset", value: name }), name);
  $("#presets").hidden = !names.length;
  refill($("#presets div"), names, () => names.map(chip));
  for (const radio of $("#presets").elements) radio.checked = radio.value === chosenPreset();
}

function read({ forCurl }) {
  const { values } = form;
  const [{ needs }, source] = [MODES[values.mode], reference.value];
  if (needs && !fits(values.mode, source)) throw { param: "video", message: `This mode needs ${withArticle(needs)}.` };
  if (Number(values.best_of) === 1) delete values.best_of;
  if (keepsPrompt()) {
    const message = "with this seed and the same prompt, the remix would be a copy. Change one of them.";
    if (values.seed?.trim() === String(source.job.seed)) throw { param: "seed", message };
    values.seed ??= RANDOM_SEED;
  }
  return requestFor(values, source && referenceTo(source, forCurl));
}

$("#composer").addEventListener(
  "input",
  ({ target }) => {
    if (target.name === "preset") applyPreset(target.value);
    if (target.name === "mode") reference.complain(null);
    arrange();
  },
  { capture: true }, // Before the form is saved.
);

onModels(arrange);
