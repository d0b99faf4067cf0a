// Pages of stored videos, as cards with thumbnails.

import { get, local } from "./api.js";
import { errorMessage, fill, h, reconcile, refill } from "./dom.js";
import { has } from "./engines.js";
import { duration, isUnfinished, stageOf, when } from "./format.js";

const POLL_MILLISECONDS = 1500;

/** Links to what this server can do with a finished video or take. */
export function nextSteps(id) {
  const link = (view, label) => h("a", { class: "button small", href: `#${view}/${id}` }, label);
  return [
    has("generator") && [link("remix", "Remix"), link("extend", "Extend")],
    has("reasoner") && link("ask", "Ask"),
  ];
}

/** A link to the video, or with `onPick` a button. `buttons(job)` go under it. */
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
    caption.textContent = `${job.width}×${job.height} · ${when(job.created_at)}`;
    refill(footer, job.status, () => buttons?.(job));
  }
  return Object.assign(h("li", { class: "card" }, opener, footer), { update });
}

function thumbnail(job) {
  if (!job.thumbnail_url) {
    const bar = isUnfinished(job) && h("progress", { max: 100, value: job.progress, "aria-label": "Progress" });
    return h("span", { class: `pending ${job.status}` }, stageOf(job), bar);
  }
  return [
    h("img", { src: local(job.thumbnail_url), alt: "", loading: "lazy" }),
    job.score != null && h("span", { class: "tag left" }, `Score ${job.score.toFixed(2)}`),
    h("span", { class: "tag" }, duration(job.duration_s)),
  ];
}

/** Keeps `list` filled with one page, which it reads again while it is in sight and a job on it runs. */
export function gallery({ list, query, create, pages, errors, onLoad }) {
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

  async function load() {
    clearTimeout(timer);
    const thisLoad = ++latestLoad;
    const after = cursors.length ? { after: cursors.at(-1) } : {};
    let isChanging = true;
    try {
      const page = await get(`v1/videos?${new URLSearchParams({ ...query, ...after })}`);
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
    lastId = page.last_id;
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
