// The result beside the Generate form. It follows one render, and finds it again after a reload.

import { post, randomToken } from "./api.js";
import { card, gallery } from "./cards.js";
import { $, fill, h, reveal } from "./dom.js";
import { has } from "./engines.js";
import { isUnfinished } from "./format.js";
import { recall, remember } from "./memory.js";
import { result } from "./result.js";

const stage = $("#stage");
/** A job's id, or null. */
let shown = null;
let following = new AbortController();
let isFirstVisit = true;

const loadRecent = gallery({
  list: $("#recent .cards"),
  query: { limit: 6 },
  create: (job) => card(job),
  onLoad(jobs) {
    $("#recent").hidden = !jobs.length;
    const running = isFirstVisit && !shown && jobs.find(isUnfinished);
    isFirstVisit = false;
    if (running) show(running.id);
  },
});

export function openStage(id) {
  if (id && id !== shown) {
    show(id);
    reveal(stage);
    stage.focus({ preventScroll: true });
  } else {
    if (!stage.firstChild) show(recall("render"));
    markAddress();
  }
  loadRecent();
}

/** Resolves once the server has taken the request. */
export async function start({ path, fields }) {
  if (path.startsWith("v1/images")) {
    // A stream gives the job's id at once, and with a key the job outlasts the connection.
    const response = await post(path, { ...fields, stream: true }, { headers: { "Idempotency-Key": randomToken() } });
    show(response.headers.get("X-Video-Id"));
    response.body.cancel();
  } else {
    show((await (await post(path, fields)).json()).id);
  }
  loadRecent();
  reveal(stage);
}

function show(id) {
  following.abort();
  const controller = (following = new AbortController());
  remember("render", (shown = id));
  const host = {
    signal: controller.signal,
    onEnd: () => controller.signal.aborted || loadRecent(),
    onGone(title) {
      if (controller.signal.aborted) return;
      const hadFocus = stage.contains(document.activeElement);
      show(null);
      fill(stage, empty(title));
      if (hadFocus) stage.focus();
      loadRecent();
    },
  };
  if (id) fill(stage, result(id, host));
  else fill(stage, has("generator") ? empty("Your render appears here") : h("div", {}));
  markAddress();
}

function markAddress() {
  if (!$("#generate").hidden) history.replaceState(null, "", shown ? `#generate/${shown}` : "#generate");
}

const empty = (title) =>
  h(
    "div",
    { class: "empty", role: "status" },
    h("h2", {}, title),
    h("p", {}, "Describe a scene, or drop an image or video to start from."),
  );

document.addEventListener("renderdeleted", ({ detail }) => detail === shown && show(null));
