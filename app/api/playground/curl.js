// A request as a command for a POSIX shell.

import { openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { currentKey } from "./key.js";

const quoted = (text) => (/^[\w=./:-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

function argument([name, value]) {
  if (Array.isArray(value)) return value.map((item) => argument([name, item]));
  // With -F, curl would read a file for text that begins with @ or <, and cut it at a semicolon.
  if (!(value instanceof File)) return `--form-string ${quoted(`${name}=${value}`)}`;
  return `-F ${quoted(`${name}=@"./${value.name.replace(/["\\]/g, "\\$&")}"`)}`;
}

/** A request has `fields` for a form, or `json`, or neither. */
function command({ path, fields = {}, json }) {
  return [
    `curl -sS --fail-with-body ${quoted(new URL(path, location.href).href)}`,
    ...(currentKey() ? ['-H "Authorization: Bearer $COSMOS_GATEWAY_API_KEY"'] : []),
    ...(json ? ["-H 'Content-Type: application/json'", `--data-raw ${quoted(JSON.stringify(json))}`] : []),
    ...Object.entries(fields).flatMap(argument),
  ].join(" \\\n  ");
}

export async function copyAsCurl(request) {
  const text = command(request);
  const block = h("pre", { tabindex: 0, "aria-label": "Command" }, text);
  const status = h("p", { role: "status" });
  const file = Object.values(request.fields ?? {}).find((value) => value instanceof File);
  const needs = [
    currentKey() && "Set COSMOS_GATEWAY_API_KEY to your key.",
    file && `Run it in the folder of ${file.name}.`,
  ];
  openDialog("As curl", [block, status], { wide: true });
  const outcome = (await copy(text, block)) ? "Copied." : "Copy the selected text.";
  status.textContent = [outcome, ...needs].filter(Boolean).join(" ");
}

async function copy(text, block) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // Plain HTTP has no clipboard API.
    getSelection().selectAllChildren(block);
    return document.execCommand("copy");
  }
}
