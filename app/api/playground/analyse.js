// The Analyse view: finds events in a long video. The browser keeps a list of each video's analyses.

import { follow, get, pathOf, post } from "./api.js";
import { $, errorMessage, fill, h, refill, reveal, warningList } from "./dom.js";
import { fileButton } from "./download.js";
import { Drop } from "./drop.js";
import { has, onModels } from "./engines.js";
import { Form } from "./form.js";
import { count, isCancelled, isUnfinished, when } from "./format.js";
import { keepFor, keptFor } from "./memory.js";
import { preview, seek } from "./player.js";
import { progressPanel } from "./progress.js";
import { referenceTo } from "./source.js";
import { timeline } from "./timeline.js";

const MOST_EVENTS = 32;
const FILES = [
  ["Download CSV", "findings", "csv"],
  ["Download subtitles", "findings", "vtt"],
  ["Download every window", "results", "jsonl"],
];

const footage = new Drop($("#footage"), { onChange: followFootage, videosOnly: true, showsPreview: false });
const form = new Form($("#search"), footage, { read, send });
const [screen, report] = [$("#analysis .screen"), $("#report")];
const chooser = $("#earlier select");
let following = new AbortController();
/** The name of the video whose analysis is on show and unfinished. */
let running = null;

export const restoreAnalyse = () => form.restore();

function followFootage(source) {
  form.showError(null);
  fill(screen, source && preview(source));
  $("#analysis .empty").hidden = Boolean(source);
  $("#analysis .panel").hidden = !source;
  const left = running && `The analysis of “${running.slice(0, 80)}” goes on. Choose that video again to see it.`;
  $("#elsewhere").textContent = left ?? "";
  showLatest();
}

const analysesOf = (source) => (source && keptFor("analyses", source.key)) || [];

function showLatest() {
  const analyses = analysesOf(footage.value);
  fill(chooser, analyses.map(({ id, label }) => h("option", { value: id }, label)));
  $("#earlier").hidden = analyses.length < 2;
  show(analyses[0]?.id);
}

function read({ forCurl }) {
  if (!footage.value) throw { param: "videos", message: "Choose the video to analyse." };
  const { find, ...options } = form.values;
  const events = [...new Set(find.split("\n").map((line) => line.trim()))].filter(Boolean);
  if (events.length > MOST_EVENTS) throw { param: "find", message: `name at most ${MOST_EVENTS}, not ${events.length}.` };
  const { id, name, job } = footage.value;
  const videos = forCurl ? referenceTo(footage.value, true) : [{ url: id, name: job ? id : name }];
  return { path: "v1/analyses", fields: { videos, find: events, ...options } };
}

async function send({ path, fields }) {
  const source = footage.value;
  const { id, created_at } = await (await post(path, fields)).json();
  const label = `${when(created_at)}: ${fields.find.join(", ").slice(0, 100)}`;
  keepFor("analyses", source.key, [{ id, label }, ...analysesOf(source)]);
  if (source === footage.value) showLatest();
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
    running = isUnfinished(job) ? footage.value.name : null;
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
  }

  await follow(id, signal, update, () => progress.update("Reconnecting")).catch((error) => {
    const message = error.status === 404 ? "This analysis is no longer on the server." : error.message;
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

chooser.addEventListener("change", () => show(chooser.value));
onModels(() => {
  form.offerModels("reasoner");
  $("#analysis").hidden = !has("reasoner");
});
footage.invitation = "Drop a video, however long";
