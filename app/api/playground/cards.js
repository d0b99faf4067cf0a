// Pages of stored renders, as cards with thumbnails.

import { get, local, pathOf, post, remove } from "./api.js";
import { errorMessage, fill, h, reconcile, refill } from "./dom.js";
import { has } from "./engines.js";
import { count, duration, finishedTakes, isCancelled, isUnfinished, stageOf, when } from "./format.js";
import { kindOf } from "./modes.js";

const POLL_MILLISECONDS = 1500;

/** Links to what this server can do with a finished video or take. */
export function nextSteps(id) {
  const link = (view, label) => h("a", { class: "button small", href: `#${view}/${id}` }, label);
  return [
    has("generator") && [link("remix", "Remix"), link("extend", "Extend")],
    has("reasoner") && link("ask", "Ask"),
  ];
}

/** Says whether the job is kept, which it is if any of its work was finished. */
export async function cancel(id) {
  const job = await (await post(`${pathOf(id)}/cancel`)).json();
  if (!isCancelled(job) || finishedTakes(job)) return true;
  await remove(pathOf(id));
  return false;
}

/** A link to the render, or with `onPick` a button. `buttons(job)` go under it. */
export function card({ id, prompt }, { onPick, buttons } = {}) {
  let latest;
  const thumb = h("span", { class: "thumb" });
  const caption = h("span", { class: "hint" });
  const footer = h("div", { class: "buttons" });
  const opener = onPick
    ? h("button", { class: "opener", onclick: () => onPick(latest) })
    : h("a", { class: "opener", href: `#generate/${id}` });
  fill(opener, thumb, h("span", { class: "clamped" }, prompt.slice(0, 300)), caption);

  function update(job) {
    latest = job;
    refill(thumb, [job.thumbnail_url, job.progress, stageOf(job), job.score], () => thumbnail(job));
    caption.textContent = `${kindOf(job)} · ${job.width}×${job.height} · ${when(job.created_at)}`;
    refill(footer, job.status, () => buttons?.(job));
  }
  return Object.assign(h("li", { class: "card" }, opener, footer), { update });
}

function thumbnail(job) {
  if (!job.thumbnail_url) {
    const bar = isUnfinished(job) && h("progress", { max: 100, value: job.progress, "aria-label": "Progress" });
    const kept = isCancelled(job) && finishedTakes(job);
    return h("span", { class: `pending ${job.status}` }, stageOf(job), kept && `, ${count(kept, "take")} kept`, bar);
  }
  return [
    h("img", { src: local(job.thumbnail_url), alt: "", loading: "lazy" }),
    job.score != null && h("span", { class: "tag left" }, `Score ${job.score.toFixed(2)}`),
    h("span", { class: "tag" }, job.data ? count(job.data.length, "image") : duration(job.duration_s)),
    job.source_frames && h("span", { class: "tag above" }, kindOf(job)),
  ];
}

// After its prefix, an id sorts by age whatever its kind.
const ageOf = (id) => id.split("_")[1];

async function pageOf(kinds, query, after) {
  const own = (kind) => new URLSearchParams({ ...query, ...(after && { after: `${kind}_${ageOf(after)}` }) });
  const pages = await Promise.all(kinds.map((kind) => get(`v1/${kind}s?${own(kind)}`)));
  const jobs = pages.flatMap((page) => page.data).sort((a, b) => (ageOf(a.id) < ageOf(b.id) ? 1 : -1));
  return { data: jobs.slice(0, query.limit), has_more: jobs.length > query.limit || pages.some((it) => it.has_more) };
}

/** Keeps `list` filled with one page, which it reads again while it is in sight and a job on it runs. */
export function gallery({ list, kinds = ["video", "image"], query, create, pages, errors, onLoad }) {
  const cursors = [];
  let latestLoad = 0;
  let timer, lastId;
  const number = h("span", { class: "hint", role: "status" });
  const newer = h("button", { onclick: () => turn(() => cursors.pop()) }, "Newer");
  const older = h("button", { onclick: () => turn(() => cursors.at(-1) !== lastId && cursors.push(lastId)) }, "Older");
  pages?.append(newer, number, older);

  async function turn(move) {
    move();
    await load();
    list.querySelector(".opener")?.focus();
  }

  async function load({ fromTheStart = false } = {}) {
    if (fromTheStart) cursors.length = 0;
    clearTimeout(timer);
    const thisLoad = ++latestLoad;
    let isChanging = true;
    try {
      const page = await pageOf(kinds, query, cursors.at(-1));
      if (thisLoad !== latestLoad) return;
      if (!page.data.length && cursors.pop()) return await load();
      show(page);
      isChanging = page.data.some(isUnfinished);
    } catch (error) {
      if (thisLoad !== latestLoad) return;
      if (errors) refill(errors, error.message, () => errorMessage(error));
    }
    if (isChanging) timer = setTimeout(() => list.parentNode.offsetParent && load(), POLL_MILLISECONDS);
  }

  function show(page) {
    lastId = page.data.at(-1)?.id;
    reconcile(list, page.data, create);
    newer.disabled = !cursors.length;
    older.disabled = !page.has_more;
    number.textContent = `Page ${cursors.length + 1}`;
    if (pages) pages.hidden = newer.disabled && older.disabled;
    if (errors) refill(errors, null, () => null);
    onLoad?.(page.data);
  }

  return load;
}
