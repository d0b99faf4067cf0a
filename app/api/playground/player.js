// Players for what the server stores.

import { get, local, pathOf } from "./api.js";
import { h } from "./dom.js";

const CANNOT_SHOW = "This browser cannot show the file, but the server can read it.";

/** Gives it its height before it loads, so that what lies below does not move. The file's own shape wins after that. */
export function shaped(media, { width, height }) {
  if (width && height) media.style.aspectRatio = `auto ${width} / ${height}`;
  return media;
}

export function player({ id, url, thumbnail_url, localUrl, width, height }, label, { loop = true } = {}) {
  const attributes = { controls: true, loop, playsinline: true, preload: "metadata", "aria-label": label };
  const video = h("video", { ...attributes, src: localUrl ?? local(url), poster: local(thumbnail_url) });
  const giveUp = (why) => video.replaceWith(h("p", { class: "pending" }, why));
  // A signed URL expires, and the record then has a new one.
  video.addEventListener("error", async () => {
    const record = await get(pathOf(id)).catch(() => null);
    if (!localUrl && record?.url && local(record.url) !== video.getAttribute("src")) video.src = local(record.url);
    else giveUp(record ? CANNOT_SHOW : "It cannot be loaded.");
  });
  // A browser that knows only the sound's codec plays that alone.
  video.addEventListener("loadedmetadata", () => video.videoWidth || giveUp(CANNOT_SHOW));
  return shaped(video, { width, height });
}

/** Of a source. A browser shows an animated GIF or WebP only as an image. */
export function preview(source) {
  if (!source.isImage && (source.job || !/\.(gif|webp)$/i.test(source.name)))
    return player(source.job ?? source, "Chosen video", { loop: false });
  const onerror = () => image.replaceWith(h("p", { class: "pending" }, CANNOT_SHOW));
  const image = h("img", { src: source.localUrl ?? local(source.url), alt: "Chosen image", onerror });
  return image;
}

// Times are rounded to milliseconds, and one that was rounded down lies in the frame before.
export const NUDGE_SECONDS = 0.001;

export function seek(video, seconds) {
  if (!video) return;
  video.pause();
  video.currentTime = seconds + NUDGE_SECONDS;
  video.scrollIntoView({ block: "nearest" });
}

/** Without sound, which browsers require, and not for those who have asked for less motion. */
export function autoplay(video) {
  if (matchMedia("(prefers-reduced-motion: reduce)").matches) return video;
  return Object.assign(video, { muted: true, autoplay: true });
}
