// The API key, and the form that asks for it.

import { confirmed } from "./dialog.js";
import { $, errorMessage, fill, h } from "./dom.js";
import { forgetAll, keepsAny, recall, remember } from "./memory.js";

const errors = h("div", {});
const form = h(
  "form",
  { id: "unlock", class: "panel stack" },
  h("h2", {}, "This server needs an API key"),
  h("label", {}, "API key ", h("input", { name: "key", type: "password", autocomplete: "off", required: true })),
  errors,
  h("button", { class: "primary" }, "Continue"),
  h("p", { class: "hint" }, "It stays in this tab, and goes only to this server."),
);
let key = recall("key");
let asking = null;

export const currentKey = () => key;

export const authorization = (token = key) => (token ? { Authorization: `Bearer ${token}` } : {});

/** Resolves once the user has entered a key that the server takes. */
export function askForKey() {
  asking ??= new Promise((resolve) => {
    showForm(true);
    form.elements.key.focus();
    form.onsubmit = async (event) => {
      event.preventDefault();
      const entered = form.elements.key.value.trim();
      const message = await objectionTo(entered);
      fill(errors, message && errorMessage({ message }));
      if (message) return form.elements.key.select();
      remember("key", (key = entered));
      form.reset();
      showForm(false);
      asking = null;
      resolve();
    };
  });
  return asking;
}

async function objectionTo(token) {
  const wrong = "That is not one of this server's keys.";
  if (/[^ -\xff]/.test(token)) return wrong; // No header can hold it.
  try {
    return (await fetch("v1/models", { headers: authorization(token) })).status === 401 ? wrong : null;
  } catch {
    return "The server does not answer.";
  }
}

function showForm(isShown) {
  form.hidden = !isShown;
  $("main").hidden = $("nav").hidden = isShown;
  $("#forget-key").hidden = isShown || !key;
}

$("main").before(form);
showForm(false);
$("#forget-key").addEventListener("click", async () => {
  const loss = "This browser also forgets its conversations, and which analyses belong to which video.";
  if (keepsAny("conversations", "analyses") && !(await confirmed("Forget the key?", loss, "Forget"))) return;
  forgetAll();
  history.replaceState(null, "", location.pathname);
  location.reload();
});
