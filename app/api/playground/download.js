// Buttons that save a result as a file.

import { call, get, local, pathOf } from "./api.js";
import { openDialog } from "./dialog.js";
import { errorMessage, h } from "./dom.js";

/** `find` gives the file's address and name. */
function saveButton(label, find) {
  const save = ([href, download]) => h("a", { href, download }).click();
  const onclick = () => find().then(save, (error) => openDialog("It cannot be downloaded", errorMessage(error)));
  return h("button", { class: "small", onclick }, label);
}

/** A video, or one of a job's images. The job is read again, since a signed URL may have expired meanwhile. */
export const downloadButton = (id, index = 0, label = "Download") =>
  saveButton(label, async () => {
    const job = await get(pathOf(id));
    if (job.object === "video") return [local(job.url), job.file_name];
    return [local(job.data[index].url), `${id}-${index + 1}.${job.output_format}`];
  });

/** For a route that wants the key, which a link cannot send. */
export const fileButton = (label, path, name) =>
  saveButton(label, async () => [URL.createObjectURL(await (await call(path)).blob()), name]);

/** For all that a finished job has made. */
export function downloadButtons({ id, data, action }) {
  if (data?.length > 1) return data.map((_, index) => downloadButton(id, index, `Download image ${index + 1}`));
  const actions = action && fileButton("Download actions", `${pathOf(id)}/actions?format=csv`, `${id}.csv`);
  return [downloadButton(id), actions];
}
