// The bar, the stage and the Cancel button of a render under way.

import { errorMessage, fill, h, refill } from "./dom.js";
import { duration } from "./format.js";

export function progressPanel(cancel) {
  const [stage, figures] = [h("strong", { role: "status" }), h("span", { class: "hint grow" })];
  const bar = h("progress", { max: 100, "aria-label": "Progress" });
  const errors = h("div", {});
  const onclick = () => cancel().catch((error) => fill(errors, errorMessage(error)));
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
