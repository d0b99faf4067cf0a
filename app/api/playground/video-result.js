// One video job, from the queue to the player.

import { call, events, get, local, persistently, remove } from "./api.js";
import { nextSteps } from "./cards.js";
import { errorMessage, factList, fill, h, refill, warningList } from "./dom.js";
import { count, duration, isUnfinished, rounded, sentence, stageOf } from "./format.js";
import { autoplay, player } from "./player.js";
import { actionPlot } from "./plot.js";
import { progressPanel } from "./progress.js";
import { revisedPrompt, takesPanel } from "./takes.js";

export function videoResult(id, { signal, onEnd, onGone }) {
  const path = `v1/videos/${id}`;
  const [screen, summary] = [h("div", { class: "screen" }), h("div", { class: "summary stack" })];
  const [warnings, revised, plot] = [h("div", {}), h("div", {}), h("div", {})];
  let isCancelling = false;
  const progress = progressPanel(async () => {
    isCancelling = true;
    await remove(path);
    onGone("Cancelled");
  });
  const takes = takesPanel(
    (take, label) => autoplay(player(take, label)),
    (take) => nextSteps(take.id),
  );
  const lead = h("div", { class: "lead" }, screen, h("div", { class: "stack" }, summary, warnings));
  const node = h("article", { class: "result panel stack" }, lead, takes, plot, revised);

  function update(job) {
    node.dataset.status = job.status;
    node.classList.toggle("judged", job.candidates?.length > 0);
    progress.update(stageOf(job), job.progress, job.eta_seconds);
    refill(screen, isUnfinished(job), () => (isUnfinished(job) ? progress : outcome(job)));
    refill(summary, [isUnfinished(job), job.seed], () => describe(job));
    refill(warnings, job.warnings, () => warningList(job.warnings));
    refill(revised, job.revised_prompt, () => revisedPrompt(job.revised_prompt));
    refill(plot, Boolean(job.action), () => job.action && actionPlot(job, screen.querySelector("video")));
    takes.update(job.candidates ?? []);
  }

  async function follow() {
    for await (const job of events(await call(`${path}/events`, { signal }))) update(job);
    onEnd();
  }

  persistently(follow, signal, () => progress.update("Reconnecting")).catch((error) => {
    if (error.code?.endsWith("not_found")) onGone(isCancelling ? "Cancelled" : "That video is no longer here");
    else fill(screen, errorMessage(error));
  });
  return node;
}

function outcome(job) {
  if (job.error) return errorMessage({ message: `The render failed: ${job.error.message} (${job.error.code})` });
  const video = player(job, "Result");
  // A video with sound waits for a click, so that it is not taken for a silent one.
  return job.generate_sound ? video : autoplay(video);
}

async function save(job) {
  // The signed URL may have expired while the page was open.
  const { url } = await get(`v1/videos/${job.id}`).catch(() => job);
  h("a", { href: local(url), download: job.file_name }).click();
}

function describe(job) {
  const facts = [
    sentence(job.mode),
    `${job.width}×${job.height}`,
    `${count(job.num_frames, "frame")} at ${rounded(job.fps)} fps`,
    job.generate_sound && "Sound",
    count(job.num_inference_steps, "step"),
    // JSON numbers beyond this have lost digits.
    Number.isSafeInteger(job.seed) && `Seed ${job.seed}`,
    job.score != null && `Score ${job.score.toFixed(2)}`,
    job.inference_time_s != null && `Took ${duration(job.inference_time_s)}`,
  ];
  const download = h("button", { class: "small", onclick: () => save(job) }, "Download");
  return [
    h("p", { class: "prompt" }, job.prompt),
    factList(facts),
    job.url && h("div", { class: "buttons" }, nextSteps(job.id), download),
    h("span", { class: "unseen", role: "status" }, job.url && "The video is ready."),
  ];
}
