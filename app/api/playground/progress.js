// The bar, the stage and the Cancel button of a job under way, and a render's live preview.

import { call, pathOf, sleep } from "./api.js";
import { errorMessage, fill, h, refill } from "./dom.js";
import { duration } from "./format.js";

const PREVIEW_MILLISECONDS = 1000;

export function progressPanel(cancel) {
  const [stage, figures] = [h("strong", { role: "status" }), h("span", { class: "hint grow" })];
  const bar = h("progress", { max: 100, "aria-label": "Progress" });
  const errors = h("div", {});
  function onclick() {
    line.closest("[tabindex]").focus({ preventScroll: true }); // The button is about to go.
    cancel().catch((error) => fill(errors, errorMessage(error)));
  }
  const line = h("div", { class: "buttons" }, stage, figures, h("button", { class: "small", onclick }, "Cancel"));

  /** With no `percent`, the bar only shows that something goes on. */
  function update(words, percent, secondsLeft) {
    refill(stage, words, () => words);
    if (percent == null) bar.removeAttribute("value");
    else bar.value = percent;
    const left = secondsLeft != null && `about ${duration(Math.ceil(secondsLeft))} left`;
    figures.textContent = [percent != null && `${percent}%`, left].filter(Boolean).join(" · ");
  }
  return Object.assign(h("div", { class: "progress stack" }, line, bar, errors), { update });
}

/** What the model now predicts, for as long as `isWanted()`. A preview costs GPU time, so only a seen one is fetched. */
export function livePreview(id, signal, isWanted) {
  const image = h("img", { alt: "Live preview" });
  const node = h("figure", { class: "live", hidden: true }, image, h("figcaption", { class: "tag" }, "Live preview"));

  async function refresh() {
    const content = await (await call(`${pathOf(id)}/content?variant=preview`, { signal })).blob();
    URL.revokeObjectURL(image.src);
    image.src = URL.createObjectURL(content);
    node.hidden = false;
  }

  async function watch() {
    while (!signal.aborted) {
      // There may be none yet, and the job's own stream tells of any other trouble.
      if (isWanted() && !document.hidden && node.parentNode?.offsetParent) await refresh().catch(() => {});
      await sleep(PREVIEW_MILLISECONDS);
    }
  }
  watch();
  return node;
}
