// What the reasoner adds to a render: the takes side by side with their scores, and the enhanced prompt.

import { h, reconcile, refill } from "./dom.js";
import { isUnfinished, prettyJson, sentence, stageOf } from "./format.js";

/** `media(take, label)` shows a finished take, and `buttons(take)` go under it. */
export function takesPanel(media, buttons) {
  const list = h("ol", { class: "takes" });
  const together = h("button", { class: "small quiet", onclick: () => playTogether(list) }, "Play together");
  const heading = h("div", { class: "buttons" }, h("h2", { class: "grow" }, "Takes"), together);
  const node = h("section", { class: "stack", "aria-label": "Takes", hidden: true }, heading, list);

  function update(takes) {
    node.hidden = !takes.length;
    reconcile(list, takes, (_, index) => takeCard(`Take ${index + 1}`, media, buttons));
    together.hidden = list.querySelectorAll("video").length < 2;
  }
  return Object.assign(node, { update });
}

function playTogether(list) {
  for (const video of list.querySelectorAll("video")) {
    video.currentTime = 0;
    video.play().catch(() => {}); // A pause that comes first rejects it.
  }
}

function takeCard(label, media, buttons) {
  const [screen, verdict, footer] = ["thumb", "verdict", "buttons"].map((name) => h("div", { class: name }));
  const node = h("li", { class: "take", "aria-label": label }, screen, verdict, footer);

  function update(take) {
    const isDone = take.status === "completed";
    node.classList.toggle("winner", take.winner);
    refill(screen, isDone || [take.status, take.progress], () => (isDone ? media(take, label) : pending(take)));
    refill(verdict, [take.score, take.winner, take.reason, take.error], () => judgement(take, label));
    refill(footer, isDone, () => isDone && buttons?.(take));
  }
  return Object.assign(node, { update });
}

function pending(take) {
  const bar = isUnfinished(take) && h("progress", { max: 100, value: take.progress, "aria-label": "Progress" });
  return h("span", { class: `pending ${take.status}` }, stageOf(take), bar);
}

function judgement({ seed, score, scores, reason, winner, error }, label) {
  const meter = ([name, value]) =>
    h("label", { class: "meter" }, sentence(name), h("progress", { max: 1, value }), h("span", {}, value.toFixed(2)));
  return [
    h(
      "p",
      { class: "buttons" },
      h("strong", { class: "score" }, score?.toFixed(2) ?? "–"),
      winner && h("span", { class: "badge" }, "Best"),
      h("span", { class: "hint" }, Number.isSafeInteger(seed) ? `Seed ${seed}` : label),
    ),
    Object.entries(scores ?? {})
      .filter(([, value]) => value != null)
      .map(meter),
    reason && h("p", { class: "reason" }, reason),
    error && h("p", { class: "reason failed" }, error.message),
  ];
}

export const revisedPrompt = (text) =>
  text && h("details", {}, h("summary", {}, "Enhanced prompt"), h("pre", { tabindex: 0 }, prettyJson(text)));
