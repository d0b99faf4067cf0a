// The result beside the Generate form. It follows one render, and finds it again after a reload.

import { post, randomToken } from "./api.js";
import { card, gallery } from "./cards.js";
import { $, fill, h, reveal } from "./dom.js";
import { has } from "./engines.js";
import { isUnfinished } from "./format.js";
import { recall, remember } from "./memory.js";
import { imageResult, requestImages } from "./image-result.js";
import { videoResult } from "./video-result.js";

const stage = $("#stage");
/** `{ video: id }`, `{ images: request }` or null. */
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
    if (running) show({ video: running.id });
  },
});

export function openStage(id) {
  if (id && id !== shown?.video) {
    show({ video: id });
    reveal(stage);
    stage.focus({ preventScroll: true });
  } else {
    if (!stage.firstChild) show(recall("stage"));
    markAddress();
  }
  loadRecent();
}

/** Resolves once the server has taken the request. */
export async function start({ path, fields }) {
  if (path.startsWith("v1/images")) {
    const [request, controller] = [{ fields, key: randomToken() }, new AbortController()];
    const response = await requestImages(request, controller.signal);
    show({ images: request }, controller, response);
  } else {
    show({ video: (await (await post(path, fields)).json()).id });
    loadRecent();
  }
  reveal(stage);
}

function show(subject, controller = new AbortController(), response = null) {
  following.abort();
  following = controller;
  remember("stage", (shown = subject));
  const host = {
    signal: controller.signal,
    onEnd() {
      if (controller.signal.aborted) return;
      remember("stage", shown);
      loadRecent();
    },
    onGone(title) {
      if (controller.signal.aborted) return;
      const hadFocus = stage.contains(document.activeElement);
      show(null);
      fill(stage, empty(title));
      if (hadFocus) stage.focus();
      loadRecent();
    },
  };
  if (subject?.video) fill(stage, videoResult(subject.video, host));
  else if (subject?.images) fill(stage, imageResult(subject.images, host, response));
  else fill(stage, has("generator") ? empty("Your render appears here") : h("div", {}));
  markAddress();
}

function markAddress() {
  if (!$("#generate").hidden) history.replaceState(null, "", shown?.video ? `#generate/${shown.video}` : "#generate");
}

const empty = (title) =>
  h(
    "div",
    { class: "empty", role: "status" },
    h("h2", {}, title),
    h("p", {}, "Describe a scene, or drop an image or video to start from."),
  );

document.addEventListener("videodeleted", ({ detail }) => detail === shown?.video && show(null));
