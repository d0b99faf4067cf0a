// Which models the server has and how they are doing, in the header and for the views.

import { get, sleep } from "./api.js";
import { $, h, refill } from "./dom.js";
import { sentence } from "./format.js";

const listeners = [];
let models = null;

export const modelsAs = (role) => (models ?? []).filter((model) => model.roles.includes(role));

export const has = (role) => modelsAs(role).length > 0;

export const onModels = (listener) => listeners.push(listener);

/** Resolves once the models are known, and goes on watching. */
export function watchEngines() {
  return new Promise(async (resolve) => {
    let isWell = false;
    for (;;) {
      if (!document.hidden || !models) isWell = await look(isWell);
      if (models) resolve();
      await sleep(isWell ? 5000 : 1000);
    }
  });
}

async function look(wasWell) {
  try {
    // The health route leaves no line in the server's log, so it is the one to poll.
    if (wasWell && (await fetch("v1/health/ready").catch(() => null))?.ok) return true;
    const { data } = await get("v1/models");
    const hasChanged = JSON.stringify(data) !== JSON.stringify(models);
    models = data;
    show();
    if (hasChanged) for (const listener of listeners) listener();
    return models.every((model) => Object.values(model.states).every((state) => state === "ready"));
  } catch (error) {
    show(error);
    return false;
  }
}

function show(error) {
  const engines = (models ?? []).flatMap(({ id, states }) =>
    Object.entries(states).map(([role, state]) => ({ id, role, state: error ? "unknown" : state })),
  );
  refill($("#engines"), engines, () => engines.map(pill));
  const notices = [
    ...(error ? [["error", `${error.message} Trying again…`]] : engines.flatMap(noticeOfWaiting)),
    ...(models ?? []).filter((model) => model.notice).map((model) => ["warning", model.notice]),
  ];
  refill($("#notices"), notices, () => notices.map(([kind, text]) => h("p", { class: `message ${kind}` }, text)));
}

function pill({ id, role, state }) {
  return h(
    "li",
    { "data-state": state, title: `${sentence(role)}: ${id}` },
    h("span", { class: "unseen" }, `${sentence(role)} `),
    h("span", { class: "name" }, id.split("/").pop()),
    h("span", { class: "state" }, ` ${state.replace("_", " ")}`),
  );
}

function noticeOfWaiting({ role, state }) {
  if (state === "ready" || state === "unknown") return [];
  const what = state === "no_worker" ? "has no worker" : `is ${state}`;
  return [["info", `The ${role} ${what}. ${role === "generator" ? "Renders" : "Questions"} wait until it is ready.`]];
}
