// An analysis's findings: a lane for each event along the video, and a list with their thumbnails.

import { local } from "./api.js";
import { h, reconcile, refill } from "./dom.js";
import { clock, count } from "./format.js";

export function timeline(events, length, seek) {
  const share = (seconds) => `${(100 * seconds) / length}%`;
  const span = ({ start, end }) => `${clock(start)} to ${clock(end)}`;

  /** The list has the same stops for the keyboard, with room for their words. */
  function mark() {
    const node = h("button", { class: "mark", tabindex: -1 });
    function update(finding) {
      node.title = node.ariaLabel = `${finding.event}, ${span(finding)}`;
      node.onclick = () => seek(finding.start);
      Object.assign(node.style, { left: share(finding.start), width: share(finding.end - finding.start) });
    }
    return Object.assign(node, { update });
  }

  function entry({ thumbnail_url, event }) {
    const times = h("span", { class: "hint" });
    const thumb = h("span", { class: "thumb" }, h("img", { src: local(thumbnail_url), alt: "", loading: "lazy" }));
    const opener = h("button", { class: "opener" }, thumb, h("span", { class: "clamped" }, event), times);
    function update(finding) {
      times.textContent = span(finding);
      opener.onclick = () => seek(finding.start);
    }
    return Object.assign(h("li", { class: "card" }, opener), { update });
  }

  const lanes = events.map((event) => {
    const [track, found] = [h("span", { class: "track" }), h("span", { class: "hint" })];
    return { event, track, found, node: h("li", {}, h("p", { class: "heading" }, event, found), track) };
  });
  const scale = h("p", { class: "scale hint" }, h("span", {}, clock(0)), h("span", {}, clock(length)));
  const laneList = h("ul", { class: "lanes", "aria-label": "Timeline" }, lanes.map(({ node }) => node));
  const list = h("ol", { class: "cards findings", "aria-label": "Findings" });

  function update(findings) {
    for (const { event, track, found } of lanes) {
      const own = findings.filter((finding) => finding.event === event);
      reconcile(track, own, mark);
      refill(found, own.length, () => count(own.length, "finding"));
    }
    reconcile(list, findings.toSorted((a, b) => a.start - b.start), entry);
  }

  const point = (seconds) => laneList.style.setProperty("--now", share(seconds));
  return Object.assign(h("div", { class: "stack" }, h("div", {}, laneList, scale), list), { update, point });
}
