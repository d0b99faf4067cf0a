// A job's actions: a small plot for each number, on a scale of its own, with a cursor that follows the video.

import { openDialog } from "./dialog.js";
import { h, svg } from "./dom.js";
import { count, rounded } from "./format.js";

export function actionPlot({ action, domain_name }, video) {
  const [steps, width] = action.shape;
  const plots = Array.from({ length: width }, (_, index) =>
    series(
      action.data.map((row) => row[index]),
      index,
    ),
  );
  const title = action.action_mode === "forward_dynamics" ? "Actions" : "Predicted actions";
  const note = [`${count(steps, "step")} of ${count(width, "number")}`, domain_name].filter(Boolean).join(" · ");
  const json = () => h("pre", { tabindex: 0 }, `[${action.data.map((row) => JSON.stringify(row)).join(",\n ")}]`);
  const asJson = h(
    "button",
    { class: "small quiet", onclick: () => openDialog(title, json(), { wide: true }) },
    "As JSON",
  );

  function follow() {
    for (const plot of plots)
      plot.point(Math.min(steps - 1, Math.floor((video.currentTime / video.duration) * steps) || 0));
  }
  video?.addEventListener("timeupdate", follow);
  return h(
    "section",
    { class: "stack", "aria-label": title },
    h("div", { class: "buttons" }, h("h2", { class: "heading" }, title, h("span", { class: "hint" }, note)), asJson),
    h("div", { class: "plots" }, plots),
  );
}

function series(values, index) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const x = (step) => (values.length > 1 ? (100 * step) / (values.length - 1) : 0);
  const y = (value) => (high > low ? 36 - (32 * (value - low)) / (high - low) : 20);
  const points = [...values.map((value, step) => `${x(step)},${y(value)}`), `100,${y(values.at(-1))}`].join(" ");
  const range = `${rounded(low)} to ${rounded(high)}`;
  const [cursor, reading] = [svg("line", { class: "cursor", y1: 0, y2: 40 }), h("span", {})];
  const chart = svg(
    "svg",
    { viewBox: "0 0 100 40", preserveAspectRatio: "none", role: "img", "aria-label": `Number ${index}, from ${range}` },
    low < 0 && high > 0 && svg("line", { class: "zero", x1: 0, x2: 100, y1: y(0), y2: y(0) }),
    cursor,
    svg("polyline", { points }),
  );

  function point(step) {
    cursor.setAttribute("transform", `translate(${x(step)})`);
    reading.textContent = rounded(values[step]);
  }
  point(0);
  const caption = h("figcaption", {}, h("strong", {}, `a${index}`), reading);
  return Object.assign(h("figure", {}, caption, chart, h("span", { class: "hint" }, range)), { point });
}
