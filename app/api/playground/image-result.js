// Images have no job to poll. A stream gives their id at once, for Cancel, and its idempotency key finds them again.

import { call, events, persistently, post, remove } from "./api.js";
import { errorMessage, factList, fill, h, warningList } from "./dom.js";
import { progressPanel } from "./progress.js";
import { revisedPrompt, takesPanel } from "./takes.js";

export const requestImages = ({ fields, key }, signal) =>
  post("v1/images/generations", { ...fields, stream: true }, { headers: { "Idempotency-Key": key }, signal });

/** Notes the outcome in `request`, so that a reload shows it and renders nothing anew. */
export function imageResult(request, { signal, onEnd, onGone }, firstResponse) {
  let isCancelling = false;
  const progress = progressPanel(async () => {
    isCancelling = true;
    if (request.id) await remove(`v1/images/${request.id}`);
    onGone("Cancelled");
  });
  const screen = h("div", { class: "screen" }, progress);
  const summary = h("div", { class: "summary stack" }, h("p", { class: "prompt" }, request.fields.prompt));
  const node = h("article", { class: "result panel stack" }, h("div", { class: "lead" }, screen, summary));

  async function follow() {
    progress.update("Rendering");
    const response = firstResponse ?? (await requestImages(request, signal));
    firstResponse = null;
    request.id = response.headers.get("X-Video-Id");
    const images = [];
    for await (const { b64_json, ...image } of events(response)) images.push(image);
    request.images = images;
  }

  /** An <img> can send no key. */
  function stored(id, index, alt) {
    const image = h("img", { alt });
    const link = h("a", { download: `${id}-${index}.png`, title: "Download" }, image);
    call(`v1/images/${id}/content/${index}`, { signal })
      .then(async (response) => {
        const url = (link.href = image.src = URL.createObjectURL(await response.blob()));
        signal.addEventListener("abort", () => URL.revokeObjectURL(url));
      })
      .catch((error) => link.replaceWith(h("p", { class: "pending" }, error.message)));
    return link;
  }

  function show() {
    const [{ size, warnings, revised_prompt, candidates = [] }] = request.images;
    const takes = takesPanel((take, label) => stored(take.id, 0, label));
    takes.update(candidates);
    const seeds = request.images.map(({ seed }) => Number.isSafeInteger(seed) && `Seed ${seed}`);
    fill(
      screen,
      h(
        "div",
        { class: "images" },
        request.images.map((_, index) => stored(request.id, index, `Image ${index + 1}`)),
      ),
    );
    const facts = factList(["Text to image", size.replace("x", "×"), ...seeds]);
    fill(summary, summary.firstChild, facts, warningList(warnings));
    node.classList.toggle("judged", candidates.length > 0);
    node.append(takes, revisedPrompt(revised_prompt) ?? "");
    node.dataset.status = "completed";
  }

  async function run() {
    if (!request.images) await persistently(follow, signal, () => progress.update("Reconnecting"));
    if (signal.aborted) return;
    show();
    onEnd();
  }

  run().catch((error) => (isCancelling ? onGone("Cancelled") : fill(screen, errorMessage(error))));
  return node;
}
