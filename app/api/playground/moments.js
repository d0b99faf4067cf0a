// The moments that the model saw. The server names their times, and the browser draws them from its own copy.

import { get, local, pathOf, sleep } from "./api.js";
import { h } from "./dom.js";
import { clock, count } from "./format.js";
import { NUDGE_SECONDS } from "./player.js";

const HEIGHT = 144;
const DRAW_TRIES = 30;
const TIMEOUT_MILLISECONDS = 15000;

export function momentStrip(media, about, seek) {
  const isVideo = media.type === "video";
  const facts = [
    isVideo && count(media.frames, "frame"),
    `${media.width}×${media.height}`,
    count(media.tokens, "token"),
  ];
  const note = h("p", { class: "hint" });
  const strip = h("ol", { class: "moments" });
  const src = about.localUrl ?? local(about.url);
  if (isVideo) addMoments(strip, media, about, seek, note);
  else strip.append(h("li", {}, h("img", { src, alt: "The image", onerror: () => strip.remove() })));
  const heading = h(
    "h3",
    { class: "heading" },
    "What the model saw",
    h("span", { class: "hint" }, facts.filter(Boolean).join(" · ")),
  );
  return h("section", { class: "seen", "aria-label": "What the model saw" }, heading, strip, note);
}

function addMoments(strip, { timestamps, width, height }, about, seek, note) {
  const tiles = timestamps.map((time, index) => {
    const canvas = h("canvas", { width: Math.min(4 * HEIGHT, Math.ceil((HEIGHT * width) / height)), height: HEIGHT });
    const attributes = {
      tabindex: index ? -1 : 0,
      "aria-label": `Go to ${clock(time)}`,
      onclick: () => seek(time),
    };
    return Object.assign(h("li", {}, h("button", attributes, canvas, clock(time))), { time, canvas });
  });
  strip.append(...tiles);
  strip.addEventListener("keydown", moveByArrows);

  // A long video has hundreds, so each is drawn when it scrolls into sight.
  let queue = openVideo(about);
  const observer = new IntersectionObserver(
    (entries) => {
      for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
        observer.unobserve(target);
        queue = queue.then((video) => draw(video, target));
      }
      queue.catch(showTimesOnly);
    },
    { root: strip, rootMargin: "0px 400px" },
  );
  for (const tile of tiles) observer.observe(tile);
  queue.catch(showTimesOnly);

  function showTimesOnly() {
    observer.disconnect();
    for (const tile of tiles) if (!tile.classList.contains("drawn")) tile.canvas.remove();
    note.textContent = "This browser cannot show the video, so these are only the times.";
  }
}

/** The strip is one stop for Tab, however long it is. */
function moveByArrows(event) {
  const tile = event.target.closest("li");
  const next = { ArrowLeft: tile?.previousElementSibling, ArrowRight: tile?.nextElementSibling }[event.key]?.firstChild;
  if (!next) return;
  event.preventDefault();
  [event.target.tabIndex, next.tabIndex] = [-1, 0];
  next.focus();
}

async function openVideo({ id, localUrl }) {
  // A signed URL may have expired since the video was chosen.
  const src = localUrl ?? local((await get(pathOf(id))).url);
  const video = Object.assign(h("video", { src, preload: "auto", playsinline: true }), { muted: true });
  await once(video, "loadedmetadata");
  if (!video.videoWidth) throw new Error("Only its sound can be decoded.");
  return video;
}

async function draw(video, tile) {
  const isBackwards = tile.time < video.currentTime;
  video.currentTime = tile.time + NUDGE_SECONDS;
  await once(video, "seeked");
  const context = tile.canvas.getContext("2d");
  // A busy browser can end a seek while it still has the frame before, or none, which leaves the canvas clear.
  for (let tries = 0; tries < DRAW_TRIES; tries++) {
    const isStale = lagsBehind(video, isBackwards);
    context.drawImage(video, 0, 0, tile.canvas.width, tile.canvas.height);
    if (!isStale && context.getImageData(0, 0, 1, 1).data[3]) break;
    await sleep(100);
  }
  tile.classList.add("drawn");
  return video;
}

/** False if the browser cannot tell. `requestVideoFrameCallback` would not do: it leaves some frames unreported. */
function lagsBehind(video, isBackwards) {
  try {
    const frame = new VideoFrame(video);
    const [elapsed, duration] = [video.currentTime * 1e6 - frame.timestamp, frame.duration];
    frame.close();
    return duration > 0 && (isBackwards ? elapsed < 0 : elapsed > duration);
  } catch (error) {
    return error.name === "InvalidStateError"; // It has no frame yet.
  }
}

function once(video, type) {
  return new Promise((resolve, reject) => {
    video.addEventListener(type, resolve, { once: true });
    video.onerror = reject;
    setTimeout(reject, TIMEOUT_MILLISECONDS);
  });
}
