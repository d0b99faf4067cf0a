// The Analyse view: finds events in a long video. The browser keeps which analysis was each video's last.

import { follow, get, pathOf, post } from "./api.js";
import { confirmed } from "./dialog.js";
import { $, errorMessage, fill, h, refill, reveal, warningList } from "./dom.js";
import { fileButton } from "./download.js";
import { Drop } from "./drop.js";
import { has, onModels } from "./engines.js";
import { Form } from "./form.js";
import { count, isCancelled, isUnfinished } from "./format.js";
import { keepFor, keptFor } from "./memory.js";
import { preview, seek } from "./player.js";
import { progressPanel } from "./progress.js";
import { referenceTo } from "./source.js";
import { timeline } from "./timeline.js";

const FILES = [
  ["Download CSV", "findings", "csv"],
  ["Download subtitles", "findings", "vtt"],
  ["Download every window", "results", "jsonl"],
];

const footage = new Drop($("#footage"), { onChange: followFootage, videosOnly: true, showsPreview: false });
const form = new Form($("#search"), footage, { read, send });
const [screen, report] = [$("#analysis .screen"), $("#report")];
let following = new AbortController();
let running = null;

export const restoreAnalyse = () => form.restore();

function followFootage(source) {
  form.showError(null);
  fill(screen, source && preview(source));
  $("#analysis .empty").hidden = Boolean(source);
  $("#analysis .panel").hidden = !source;
  show(source && keptFor("analyses", source.key));
}

function read({ forCurl }) {
  if (!footage.value) throw { param: "videos", message: "Choose the video to analyse." };
  const { find, ...options } = form.values;
  const events = new Set(find.split("\n").map((line) => line.trim()));
  const { id, name, job } = footage.value;
  const videos = forCurl ? referenceTo(footage.value, true) : [{ url: id, name: job ? id : name }];
  return { path: "v1/analyses", fields: { videos, find: [...events].filter(Boolean), ...options } };
}

async function send({ path, fields }) {
  const [{ key }, earlier] = [footage.value, running];
  const warning = "The analysis that is running is cancelled, and the new one takes its place.";
  if (earlier && !(await confirmed("Start again?", warning, "Start again"))) return;
  const { id } = await (await post(path, fields)).json();
  if (earlier) post(`${pathOf(earlier)}/cancel`).catch(() => {}); // Then it only runs to its end.
  keepFor("analyses", key, id);
  if (key === footage.value?.key) show(id);
  reveal(screen);
}

function show(id) {
  following.abort();
  following = new AbortController();
  running = null;
  fill(report);
  if (id) watch(id, following.signal);
}

async function watch(id, signal) {
  const progress = progressPanel(() => post(`${pathOf(id)}/cancel`));
  const [state, warnings] = [h("div", {}), h("div", {})];
  const files = FILES.map(([label, part, format]) =>
    fileButton(label, `${pathOf(id)}/${part}?format=${format}`, `${id}-${part}.${format}`),
  );
  let lanes;

  async function update(job) {
    const [findings, failure] = await Promise.all([allFindings(id, signal), job.windows.failed && firstFailure(id)]);
    signal.throwIfAborted();
    running = isUnfinished(job) ? id : null;
    if (!lanes) {
      lanes = timeline(job.find, footage.value.seconds, (seconds) => seek($("video", screen), seconds));
      fill(report, state, warnings, lanes, h("div", { class: "buttons" }, files));
      screen.addEventListener("timeupdate", ({ target }) => lanes.point(target.currentTime), { capture: true, signal });
    }
    const { total, completed, failed } = job.windows;
    progress.update(`Window ${Math.min(total, completed + failed + 1)} of ${total}`, job.progress, job.eta_seconds);
    refill(state, isUnfinished(job), () => (isUnfinished(job) ? progress : outcome(job)));
    const notes = [...job.warnings, ...(failed ? [`${count(failed, "window")} failed. ${failure ?? ""}`] : [])];
    refill(warnings, notes, () => warningList(notes));
    lanes.update(findings);
    report.dataset.status = job.status;
  }

  await follow(id, signal, update, () => progress.update("Reconnecting")).catch((error) => {
    const message = error.status === 404 ? "This video's last analysis is no longer on the server." : error.message;
    fill(report, errorMessage({ message }));
  });
}

function outcome(job) {
  if (job.error && !isCancelled(job)) return errorMessage({ message: `The analysis failed: ${job.error.message}` });
  const { completed, total } = job.windows;
  const words = `${isCancelled(job) ? "Cancelled" : "Done"}. The model saw ${completed} of ${count(total, "window")}.`;
  return h("p", { class: "hint", role: "status" }, words);
}

/** They are read whole each time, since a later window can lengthen one or join two. */
async function allFindings(id, signal) {
  const findings = [];
  for (let page = { has_more: true }; page.has_more; findings.push(...page.data))
    page = await get(`${pathOf(id)}/findings?limit=1000${page.last_id ? `&after=${page.last_id}` : ""}`, { signal });
  return findings;
}

async function firstFailure(id) {
  return (await get(`${pathOf(id)}/results`)).data.find((row) => row.error)?.error.message;
}

onModels(() => {
  form.offerModels("reasoner");
  $("#analysis").hidden = !has("reasoner");
});
footage.invitation = "Drop a video, however long";
