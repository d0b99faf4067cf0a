// A player for a stored video.

import { get, local } from "./api.js";
import { h } from "./dom.js";

export function player({ id, url, thumbnail_url }, label) {
  const attributes = { controls: true, loop: true, playsinline: true, preload: "metadata", "aria-label": label };
  const video = h("video", { ...attributes, src: local(url), poster: local(thumbnail_url) });
  // A signed URL expires, and the job then has a new one.
  video.addEventListener("error", async () => {
    const job = await get(`v1/videos/${id}`).catch(() => null);
    if (job?.url && local(job.url) !== video.getAttribute("src")) video.src = local(job.url);
    else video.replaceWith(h("p", { class: "pending" }, job ? "This browser cannot play it." : "It cannot be loaded."));
  });
  return video;
}

/** Without sound, which browsers require, and not for those who have asked for less motion. */
export function autoplay(video) {
  if (matchMedia("(prefers-reduced-motion: reduce)").matches) return video;
  return Object.assign(video, { muted: true, autoplay: true });
}
