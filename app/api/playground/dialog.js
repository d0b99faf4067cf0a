// Modal dialogs. The browser keeps the focus inside, closes on Escape and gives the focus back.

import { h } from "./dom.js";

export function openDialog(title, content, { buttons = [], closer = "Close", wide = false } = {}) {
  const close = h("button", { onclick: () => dialog.close() }, closer);
  const dialog = h(
    "dialog",
    { class: wide && "wide", "aria-label": title, onclose: () => dialog.remove() },
    h("div", { class: "stack" }, h("h2", {}, title), content, h("div", { class: "buttons end" }, close, buttons)),
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export function confirmed(title, text, verb) {
  return new Promise((resolve) => {
    const yes = h("button", { class: "danger", onclick: () => dialog.close("yes") }, verb);
    const dialog = openDialog(title, h("p", { class: "clamped" }, text), { buttons: [yes], closer: "Keep" });
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"));
  });
}
