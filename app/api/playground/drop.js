// A place for one image or video: dropped, pasted, chosen, or picked from the renders.

import { fill, h } from "./dom.js";
import { pickRender } from "./picker.js";
import { player } from "./player.js";

// A file that misses its target would replace the page.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}

export class Drop {
  /** `{ name, isImage }` with either `file` and its `url`, or `job`. Null while it is empty. */
  value = null;
  #root;
  #onChange;
  #invitation = h("p", {});
  #input = h("input", { type: "file", accept: "image/*,video/*,.mkv,.ts", hidden: true });

  /** Files may land anywhere on `view`. */
  constructor(root, view, onChange) {
    this.#root = root;
    this.#onChange = onChange;
    root.classList.add("drop");
    this.#input.addEventListener("change", () => {
      this.#take(this.#input.files[0]);
      this.#input.value = "";
      this.focus();
    });
    view.addEventListener("dragover", (event) =>
      root.classList.toggle("over", event.dataTransfer.types.includes("Files")),
    );
    view.addEventListener("dragleave", () => root.classList.remove("over"));
    view.addEventListener("drop", (event) => this.#take(event.dataTransfer.files[0]));
    view.addEventListener(
      "paste",
      ({ clipboardData }) => clipboardData.getData("text") || this.#take(clipboardData.files[0]),
    );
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
    this.#set({ job, name: job.prompt, isImage: false });
  }

  clear() {
    this.#set(null);
  }

  #take(file) {
    this.#root.classList.remove("over");
    // The URL is never revoked, since earlier answers still draw their moments from it.
    if (file)
      this.#set({ file, url: URL.createObjectURL(file), name: file.name, isImage: file.type.startsWith("image/") });
  }

  #set(value) {
    const hadFocus = this.#root.contains(document.activeElement);
    this.value = value;
    this.#draw();
    if (hadFocus) this.focus();
    this.#onChange(value);
  }

  #draw() {
    const button = (label, onclick) => h("button", { type: "button", class: "small", onclick }, label);
    const { value } = this;
    this.#root.classList.toggle("full", Boolean(value));
    if (value) {
      const name = h("span", { class: "name grow" }, value.name.slice(0, 300));
      fill(
        this.#root,
        preview(value),
        h(
          "div",
          { class: "buttons" },
          name,
          button("Remove", () => this.clear()),
        ),
        this.#input,
      );
    } else {
      const choose = button("Choose a file", () => this.#input.click());
      const pick = button("Pick a render", () => pickRender((job) => this.pick(job)));
      fill(this.#root, this.#invitation, h("div", { class: "buttons" }, choose, pick), this.#input);
    }
  }
}

function preview({ job, url, isImage }) {
  if (job) return player(job, "Chosen video");
  const node = isImage
    ? h("img", { src: url, alt: "Chosen image" })
    : h("video", { src: url, controls: true, playsinline: true, "aria-label": "Chosen video" });
  const giveUp = () =>
    node.replaceWith(h("p", { class: "pending" }, "This browser cannot show the file. The server may still read it."));
  node.addEventListener("error", giveUp);
  // A browser that knows only the sound's codec plays that alone.
  node.addEventListener("loadedmetadata", () => node.videoWidth || giveUp());
  return node;
}
