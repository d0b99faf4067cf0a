// The Library view.

import { remove } from "./api.js";
import { card, gallery, nextSteps } from "./cards.js";
import { confirmed } from "./dialog.js";
import { $, errorMessage, h, refill } from "./dom.js";
import { isUnfinished } from "./format.js";

const errors = $("#library-error");

export const openLibrary = gallery({
  list: $("#library .cards"),
  query: { limit: 12 },
  create: (job) => card(job, { buttons }),
  pages: $("#library-pages"),
  errors,
  onLoad: (jobs) => ($("#library-empty").hidden = jobs.length > 0),
});

function buttons(job) {
  const label = isUnfinished(job) ? "Cancel" : "Delete";
  return [
    job.status === "completed" && nextSteps(job.id),
    h("button", { class: "small quiet danger", onclick: () => discard(job) }, label),
  ];
}

async function discard(job) {
  const title = isUnfinished(job) ? "Stop and delete this render?" : "Delete this video?";
  if (!(await confirmed(title, job.prompt, "Delete"))) return;
  try {
    await remove(`v1/videos/${job.id}`);
  } catch (error) {
    return refill(errors, error.message, () => errorMessage(error));
  }
  document.dispatchEvent(new CustomEvent("videodeleted", { detail: job.id }));
  await openLibrary();
  $("#library").focus({ preventScroll: true });
}
