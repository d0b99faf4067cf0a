// Shows the view that the address names: #generate, #ask or #library, or #generate, #ask, #remix or #extend with /ID.

import { get } from "./api.js";
import { openAsk } from "./ask.js";
import { startFrom } from "./composer.js";
import { $, errorMessage, fill } from "./dom.js";
import { has, watchEngines } from "./engines.js";
import { openLibrary } from "./library.js";
import { openStage } from "./stage.js";

const VIEWS = { generate: openStage, ask: openAsk, library: openLibrary };

async function route() {
  const usual = has("generator") ? "generate" : has("reasoner") ? "ask" : "library";
  const [, name = usual, id] = location.hash.match(/^#(generate|remix|extend|ask|library)(?:\/(video_\w+))?$/) ?? [];
  const view = name in VIEWS ? name : "generate";
  for (const other of Object.keys(VIEWS)) {
    $(`#${other}`).hidden = other !== view;
    $(`nav a[href="#${other}"]`).ariaCurrent = other === view ? "page" : null;
  }
  for (const video of document.querySelectorAll("main > [hidden] video")) video.pause();
  VIEWS[view](id);
  if (name !== view && id) {
    await get(`v1/videos/${id}`).then(
      (job) => startFrom(job, name),
      (error) => fill($("#composer-error"), errorMessage(error)),
    );
  }
}

await watchEngines();
addEventListener("hashchange", route);
route();
