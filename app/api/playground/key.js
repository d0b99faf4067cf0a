// The API key, and the form that asks for it.

import { $, errorMessage, fill } from "./dom.js";
import { recall, remember } from "./memory.js";

const form = $("#unlock");
let key = recall("key");
let asking = null;

export const hasKey = () => Boolean(key);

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
      fill($("#unlock-error"), message && errorMessage({ message }));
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

showForm(false);
$("#forget-key").addEventListener("click", () => {
  remember("key", null);
  remember("stage", null);
  history.replaceState(null, "", location.pathname);
  location.reload();
});
