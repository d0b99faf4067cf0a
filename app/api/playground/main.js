// Shows the view that the address names, such as #library, or #generate, #ask, #remix or #extend with /ID.

import { restoreAnalyse } from "./analyse.js";
import { get, pathOf } from "./api.js";
import { openAsk, restoreAsk } from "./ask.js";
import { restoreComposer, showComposerError, startFrom } from "./composer.js";
import { $ } from "./dom.js";
import { has, watchEngines } from "./engines.js";
import { openLibrary } from "./library.js";
import { openStage } from "./stage.js";

const VIEWS = { generate: openStage, ask: openAsk, analyse() {}, library: openLibrary };
const ADDRESS = /^#(generate|remix|extend|ask|analyse|library)(?:\/((?:video|image)_\w+))?$/;

async function route() {
  const usual = has("generator") ? "generate" : has("reasoner") ? "ask" : "library";
  const [, name = usual, id] = location.hash.match(ADDRESS) ?? [];
  const view = name in VIEWS ? name : "generate";
  for (const other of Object.keys(VIEWS)) {
    $(`#${other}`).hidden = other !== view;
    $(`nav a[href="#${other}"]`).ariaCurrent = other === view ? "page" : null;
  }
  for (const video of document.querySelectorAll("main > [hidden] video")) video.pause();
  VIEWS[view](id);
  if (name !== view && id) await get(pathOf(id)).then((job) => startFrom(job, name), showComposerError);
}

await watchEngines();
await Promise.all([restoreComposer(), restoreAsk(), restoreAnalyse()]);
addEventListener("hashchange", route);
route();
