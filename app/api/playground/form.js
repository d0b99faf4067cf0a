// What the views' forms share: they outlast a reload, send once, and show a mistake beside its field.

import { copyAsCurl } from "./curl.js";
import { $, errorMessage, fill, setOptions } from "./dom.js";
import { modelsAs } from "./engines.js";
import { recall, remember } from "./memory.js";

const DOUBLE_CLICK_MILLISECONDS = 700;
// The API's names for what a form's drop zone holds.
const MEDIA = /^(videos?|file|(input|image|video|control)_reference|messages\[0\]\.content\[0)\b/;

const labelOf = (input) => input.closest("label").firstChild.data.trim();

export class Form {
  #root;
  #drop;
  #fault = null;
  #quietUntil = 0;

  /** `read` gives the request of a valid form, or throws `{ param, message }`. `send` takes it. */
  constructor(root, drop, { read, send }) {
    [this.#root, this.#drop] = [root, drop];
    this.fields = root.elements;
    this.inputs = [...root.querySelectorAll("[name]")];
    root.addEventListener("input", ({ target }) => {
      if (this.#quietUntil < Infinity) this.#quietUntil = 0;
      // A mistake may lie between two fields that stand together, or between a setting and the video.
      const place = this.#fault?.input?.closest(".pair") ?? this.#fault?.input ?? root;
      if (place.contains(target) || target.name === "mode") this.showError(null);
      this.showGivenSettings();
    });
    root.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      if (!event.repeat) root.requestSubmit();
    });
    root.addEventListener("submit", (event) => {
      event.preventDefault();
      if (performance.now() >= this.#quietUntil) this.#submit(read, send);
    });
    $(".copy-curl", root).addEventListener("click", () => this.#with(() => copyAsCurl(read({ forCurl: true }))));
  }

  /** Those that are set. Numbers stay text, which the server takes, since a seed can be too large for JavaScript. */
  get values() {
    const given = this.inputs.filter((input) => !input.disabled && valueOf(input));
    return Object.fromEntries(given.map((input) => [input.name, valueOf(input)]));
  }

  /** Brings back what it held. `arrange` runs after each value, since one can decide what another offers. */
  async restore(arrange = () => {}) {
    const [name, kept] = [`form ${this.#root.id}`, (input) => (input.type === "checkbox" ? "checked" : "value")];
    const values = recall(name) ?? {};
    await this.#drop.restore();
    for (const input of [this.fields.model, ...this.inputs]) {
      const isOffered = !input.options || [...input.options].some(({ value }) => value === values[input.name]);
      if (input.name in values && isOffered) input[kept(input)] = values[input.name];
      arrange();
    }
    this.showGivenSettings();
    const save = () => remember(name, Object.fromEntries(this.inputs.map((it) => [it.name, it[kept(it)]])));
    this.#root.addEventListener("input", save);
    addEventListener("pagehide", save);
  }

  /** A field that does not apply is out of sight, and out of the request. */
  offer(name, isOffered) {
    const input = this.fields[name];
    input.disabled = (input.closest("label") ?? input).hidden = !isOffered;
  }

  offerModels(role) {
    const ids = modelsAs(role).map(({ id }) => id);
    setOptions(this.fields.model, ids);
    this.offer("model", ids.length > 1);
    this.#root.hidden = !ids.length;
    $(".no-model", this.#root.parentNode).hidden = ids.length > 0;
  }

  /** So that nothing in the folded part takes effect unseen. */
  showGivenSettings() {
    const { values } = this;
    const given = this.inputs.filter((input) => input.closest("details") && input.name in values);
    const words = given.map((input) => `${labelOf(input).toLowerCase()} ${input.value}`);
    $("summary .hint", this.#root).textContent = words.join(", ");
  }

  showError(error) {
    this.#fault?.clear();
    this.#fault = null;
    if (!error) return;
    const { param, message } = error;
    const cause = this.#inOwnLabels(message.startsWith(`${param}: `) ? message.slice(param.length + 2) : message);
    if (MEDIA.test(param ?? "")) {
      this.#fault = { clear: () => this.#drop.complain(null) };
      return this.#drop.complain(cause);
    }
    const input = this.#named(param?.split(".").pop().replace(/\[.*/, "")) ?? null;
    const node = errorMessage({ message: input ? `${labelOf(input)}: ${cause}` : this.#inOwnLabels(message) });
    function clear() {
      node.remove();
      for (const name of ["aria-invalid", "aria-errormessage"]) input?.removeAttribute(name);
    }
    this.#fault = { input, clear };
    if (!input) return fill($(".form-error", this.#root), node);
    node.id = `${this.#root.id}-fault`;
    input.closest("label").after(node);
    input.setAttribute("aria-invalid", "true");
    input.setAttribute("aria-errormessage", node.id);
    input.closest("details")?.setAttribute("open", "");
    input.focus();
  }

  #named(name) {
    return this.inputs.find((input) => input.name === name && !input.disabled && input.closest("label"));
  }

  /** A name that is an ordinary word counts only with its value behind it. */
  #inOwnLabels(text) {
    return text.replace(/\b([a-z]+(_[a-z]+)+|fps|[a-z]+(?= \(\d))\b/g, (name) =>
      this.#named(name) ? `“${labelOf(this.#named(name))}”` : name,
    );
  }

  async #submit(read, send) {
    const button = $(".primary", this.#root);
    const label = button.textContent;
    this.#quietUntil = Infinity;
    // Not `disabled`, which would drop the focus.
    button.ariaDisabled = "true";
    button.textContent = "Sending…";
    const isSent = await this.#with(() => send(read({ forCurl: false })));
    button.ariaDisabled = null;
    button.textContent = label;
    this.#quietUntil = isSent ? performance.now() + DOUBLE_CLICK_MILLISECONDS : 0;
  }

  /** Says whether the work was done. If not, the user has been shown why. */
  async #with(work) {
    this.showError(null);
    try {
      if (!(await this.#drop.settled())) return false;
      for (const input of this.inputs.filter((input) => !input.disabled)) {
        if (input.required && !input.value.trim()) throw { param: input.name, message: "it is empty. Fill it in." };
        if (!input.checkValidity()) throw { param: input.name, message: input.title || input.validationMessage };
      }
      await work();
      return true;
    } catch (error) {
      this.showError(error);
      return false;
    }
  }
}

const valueOf = (input) => (input.type === "checkbox" ? input.checked : input.value.trim() && input.value);
