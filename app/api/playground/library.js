// The Library view.

import { pathOf, remove } from "./api.js";
import { cancel, card, gallery, nextSteps } from "./cards.js";
import { copyAsCurl } from "./curl.js";
import { confirmed } from "./dialog.js";
import { $, errorMessage, h, refill } from "./dom.js";
import { downloadButtons } from "./download.js";
import { isUnfinished } from "./format.js";

const errors = $("#library-error");

const load = gallery({
  list: $("#library .cards"),
  query: { limit: 12 },
  create: (job) => card(job, { buttons }),
  pages: $("#library-pages"),
  errors,
  onLoad: (jobs) => ($("#library-empty").hidden = jobs.length > 0),
});

export const openLibrary = () => load({ fromTheStart: true });

function buttons(job) {
  const label = isUnfinished(job) ? "Cancel" : "Delete";
  return [
    job.status === "completed" && [job.object === "video" && nextSteps(job.id), downloadButtons(job)],
    h("button", { class: "small quiet danger", onclick: () => discard(job) }, label),
  ];
}

async function discard(job) {
  const verb = isUnfinished(job) ? "Cancel" : "Delete";
  if (!(await confirmed(`${verb} this render?`, job.prompt, verb))) return;
  try {
    const isKept = isUnfinished(job) ? await cancel(job.id) : await remove(pathOf(job.id)).then(() => false);
    if (!isKept) document.dispatchEvent(new CustomEvent("renderdeleted", { detail: job.id }));
  } catch (error) {
    return refill(errors, error.message, () => errorMessage(error));
  }
  await load();
  $("#library").focus({ preventScroll: true });
}

$("#library .copy-curl").addEventListener("click", () => copyAsCurl({ path: "v1/videos" }));
