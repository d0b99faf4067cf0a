// One render of a video or of images, from the queue to the result.

import { follow, local } from "./api.js";
import { cancel, nextSteps } from "./cards.js";
import { errorMessage, factList, fill, h, refill, warningList } from "./dom.js";
import { downloadButton, downloadButtons } from "./download.js";
import { count, duration, finishedTakes, isCancelled, isUnfinished, rounded, stageOf } from "./format.js";
import { kindOf } from "./modes.js";
import { autoplay, player, shaped } from "./player.js";
import { actionPlot } from "./plot.js";
import { livePreview, progressPanel } from "./progress.js";
import { revisedPrompt, takesPanel } from "./takes.js";

const picture = ({ url }, alt) => h("img", { src: local(url), alt });

export function result(id, { signal, onEnd, onGone }) {
  const isVideo = id.startsWith("video_");
  const [screen, summary] = [h("div", { class: "screen" }), h("div", { class: "summary stack" })];
  const [warnings, revised, plot] = [h("div", {}), h("div", {}), h("div", {})];
  let latest;
  let isCancelling = false;
  const progress = progressPanel(async () => {
    isCancelling = true;
    if (!(await cancel(id))) onGone("Cancelled");
  });
  const preview = isVideo && livePreview(id, signal, () => latest?.preview_url);
  const takes = takesPanel(
    (take, label) => (isVideo ? autoplay(player(take, label)) : picture(take, label)),
    (take) => [isVideo && nextSteps(take.id), downloadButton(take.id)],
  );
  const lead = h("div", { class: "lead" }, screen, h("div", { class: "stack" }, summary, warnings));
  const node = h("article", { class: "result panel stack" }, lead, takes, plot, revised);

  function update(job) {
    latest = job;
    node.dataset.status = job.status;
    node.classList.toggle("judged", job.candidates.length > 0);
    progress.update(stageOf(job), job.progress, job.eta_seconds);
    refill(screen, isUnfinished(job), () => (isUnfinished(job) ? [preview, progress] : outcome(job)));
    refill(summary, [isUnfinished(job), job.seed], () => describe(job));
    refill(warnings, job.warnings, () => warningList(job.warnings));
    refill(revised, job.revised_prompt, () => revisedPrompt(job.revised_prompt));
    refill(plot, Boolean(job.action), () => job.action && actionPlot(job, screen.querySelector("video")));
    takes.update(job.candidates);
  }

  follow(id, signal, update, () => progress.update("Reconnecting")).then(onEnd, (error) => {
    if (error.code?.endsWith("not_found")) onGone(isCancelling ? "Cancelled" : "That render is no longer here");
    else fill(screen, errorMessage(error));
  });
  return node;
}

function outcome(job) {
  if (isCancelled(job)) {
    const words = finishedTakes(job) ? "Cancelled. Its finished takes are kept." : "Cancelled";
    return h("p", { class: "pending", role: "status" }, words);
  }
  if (job.error) return errorMessage({ message: `The render failed: ${job.error.message} (${job.error.code})` });
  const images = job.data?.map((image, n) => shaped(picture(image, `Image ${n + 1}`), job));
  if (images) return h("div", { class: "images" }, images);
  const video = player(job, "Result");
  // A video with sound waits for a click, so that it is not taken for a silent one.
  return job.generate_sound ? video : autoplay(video);
}

function describe(job) {
  const isDone = job.status === "completed";
  const facts = [
    kindOf(job),
    job.quality === "draft" && "Draft",
    `${job.width}×${job.height}`,
    job.num_frames && `${count(job.num_frames, "frame")} at ${rounded(job.fps)} fps`,
    job.generate_sound && "Sound",
    count(job.num_inference_steps, "step"),
    // JSON numbers beyond this have lost digits.
    ...(job.data?.length ? job.data : [job]).map(({ seed }) => Number.isSafeInteger(seed) && `Seed ${seed}`),
    job.score != null && `Score ${job.score.toFixed(2)}`,
    job.inference_time_s != null && `Took ${duration(job.inference_time_s)}`,
  ];
  return [
    h("p", { class: "prompt" }, job.prompt),
    factList(facts),
    isDone && h("div", { class: "buttons" }, !job.data && nextSteps(job.id), downloadButtons(job)),
    h("span", { class: "unseen", role: "status" }, isDone && "The render is ready."),
  ];
}
