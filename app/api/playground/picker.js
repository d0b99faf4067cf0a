// The dialog for picking a finished render.

import { card, gallery } from "./cards.js";
import { openDialog } from "./dialog.js";
import { h } from "./dom.js";

export async function pickRender(onPick) {
  const list = h("ul", { class: "cards compact" });
  const [errors, pages] = [h("div", {}), h("div", { class: "pages", hidden: true })];
  const empty = h("p", { hidden: true }, "There are no finished videos yet.");
  const dialog = openDialog("Pick a render", [errors, empty, list, pages], { wide: true });

  function pick(job) {
    dialog.close();
    onPick(job);
  }

  await gallery({
    list,
    kinds: ["video"],
    query: { limit: 8, status: "completed" },
    create: (job) => card(job, { onPick: pick }),
    pages,
    errors,
    onLoad: (jobs) => (empty.hidden = jobs.length > 0),
  })();
  list.querySelector(".opener")?.focus();
}
