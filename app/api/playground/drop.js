// A place for one image or video: dropped, pasted, chosen, or picked from the renders.

import { errorMessage, fill, h } from "./dom.js";
import { recall, remember } from "./memory.js";
import { pickRender } from "./picker.js";
import { preview } from "./player.js";
import { findSource, release, renderSource, upload } from "./source.js";

// A file that misses its target would replace the page.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}

const button = (label, onclick) => h("button", { type: "button", class: "small", onclick }, label);

export class Drop {
  /** A source, or null. */
  value = null;
  #root;
  #options;
  /** `{ controller, name, isTaken }` while a file is on its way. */
  #uploading = null;
  #invitation = h("p", {});
  #errors = h("div", {});
  #input = h("input", { type: "file", accept: "image/*,video/*,.mkv,.ts", hidden: true });

  /** Files may land anywhere in its view. `onLeave` comes as the user turns from a value, before any upload. */
  constructor(root, { onChange, onLeave = () => {}, videosOnly = false, showsPreview = true }) {
    this.#root = root;
    this.#options = { onChange, onLeave, videosOnly, showsPreview };
    root.classList.add("drop");
    root.after(this.#errors);
    this.#input.addEventListener("change", () => {
      this.#take(this.#input.files);
      this.#input.value = "";
      this.focus();
    });
    const view = root.closest("section");
    view.addEventListener("dragover", (event) =>
      root.classList.toggle("over", event.dataTransfer.types.includes("Files")),
    );
    view.addEventListener("dragleave", () => root.classList.remove("over"));
    view.addEventListener("drop", (event) => this.#take(event.dataTransfer.files));
    view.addEventListener("paste", ({ clipboardData: data }) => data.getData("text") || this.#take(data.files));
    document.addEventListener("renderdeleted", ({ detail }) => detail === this.value?.id && this.#choose(null));
    this.#draw();
  }

  set invitation(text) {
    this.#invitation.textContent = text;
  }

  get video() {
    return this.#root.querySelector("video");
  }

  focus() {
    this.#root.querySelector("button").focus();
  }

  pick(job) {
    this.#choose(renderSource(job));
  }

  /** Waits for a file that is on its way, and says whether that was taken. */
  async settled() {
    return this.#uploading?.isTaken ?? true;
  }

  async restore() {
    const kept = recall(`drop ${this.#root.id}`);
    if (!kept) return;
    try {
      this.#set(await findSource(kept));
    } catch (error) {
      if (error.status === 404) this.#set(null);
      this.#say(error.status === 404 ? `“${kept.name}” is no longer on the server.` : error.message);
    }
  }

  /** Until another file is chosen. */
  complain(cause) {
    this.#say(cause && this.value && !/^[A-Z]/.test(cause) ? `“${this.value.name.slice(0, 80)}”: ${cause}` : cause);
    if (cause) this.focus();
  }

  #say(message) {
    fill(this.#errors, message && errorMessage({ message }));
  }

  #take(files) {
    this.#root.classList.remove("over");
    if (files.length > 1) return this.#say("Drop one file at a time.");
    if (!files.length) return;
    if (this.value) this.#options.onLeave();
    this.#uploading?.controller.abort();
    const controller = new AbortController();
    this.#uploading = { controller, name: files[0].name, isTaken: this.#upload(files[0], controller.signal) };
    this.#say(null);
    this.#draw();
  }

  /** A file that is refused leaves the earlier one in place. */
  async #upload(file, signal) {
    let objection;
    try {
      const source = await upload(file, signal);
      if (!(source.isImage && this.#options.videosOnly)) {
        this.#set(source);
        return true;
      }
      objection = "is an image. Choose a video.";
      release(source);
    } catch (error) {
      if (signal.aborted) return false;
      const cause = error.message.replace(/^file: /, "");
      const isNoMedia = cause.startsWith("it is not readable media");
      objection = isNoMedia ? "is not an image or a video." : `cannot be used: ${cause}`;
    }
    this.#stopUploading();
    this.#say(`“${file.name}” ${objection}`);
    return false;
  }

  #stopUploading() {
    this.#uploading?.controller.abort();
    this.#uploading = null;
    this.#draw();
  }

  #choose(value) {
    if (this.value) this.#options.onLeave();
    this.#set(value);
  }

  #set(value) {
    release(this.value);
    this.value = value;
    remember(`drop ${this.#root.id}`, value && { id: value.id, key: value.key, name: value.name.slice(0, 300) });
    this.#say(null);
    this.#stopUploading();
    this.#options.onChange(value);
  }

  #draw() {
    const [{ value }, hadFocus] = [this, this.#root.contains(document.activeElement)];
    const line = (name, action) => h("div", { class: "buttons" }, h("span", { class: "name grow" }, name), action);
    let content;
    if (this.#uploading) {
      const cancel = button("Cancel", () => this.#stopUploading());
      content = [line(`Uploading ${this.#uploading.name}`, cancel), h("progress", { "aria-label": "Upload" })];
    } else if (value) {
      const remove = button("Remove", () => this.#choose(null));
      content = [this.#options.showsPreview && preview(value), line(value.name.slice(0, 300), remove)];
    } else {
      const choose = button("Choose a file", () => this.#input.click());
      const pick = button("Pick a render", () => pickRender((job) => this.pick(job)));
      content = [this.#invitation, h("div", { class: "buttons" }, choose, pick)];
    }
    this.#root.classList.toggle("full", Boolean(value || this.#uploading));
    fill(this.#root, content, this.#input);
    if (hadFocus) this.focus();
  }
}
