// An image or a video on the server: an upload or a render.
//
// A source has `id`, `name`, `isImage`, `seconds`, `url`, and a `key` that is the same when its file is dropped again.
// A render also has its `job`.

import { get, pathOf, post, remove } from "./api.js";

const UPLOAD_SECONDS = 24 * 3600;

export const renderSource = (job) => ({
  id: job.id,
  key: job.id,
  name: job.prompt,
  isImage: false,
  seconds: job.duration_s,
  url: job.url,
  job,
});

const uploadSource = ({ id, type, seconds, url }, key, name) => ({
  id,
  key,
  name,
  isImage: type === "image",
  seconds,
  url,
});

export async function findSource({ id, key, name }) {
  const record = await get(pathOf(id));
  return record.object === "file" ? uploadSource(record, key, name) : renderSource(record);
}

/** Only the server can tell whether it reads the file. */
export async function upload(file, signal) {
  const form = new FormData();
  form.append("purpose", "playground");
  form.append("expires_after[seconds]", UPLOAD_SECONDS);
  form.append("file", file);
  const record = await (await post("v1/files", form, { signal })).json();
  const source = uploadSource(record, `${file.name} ${file.size} ${file.lastModified}`, file.name);
  // It is never revoked, since answers go on drawing their moments from it.
  return { ...source, localUrl: URL.createObjectURL(file) };
}

/** An upload goes once the questions that wait for it have ended. If this fails, it expires. */
export async function release(source) {
  if (!source || source.job) return;
  await source.inUse;
  await remove(pathOf(source.id)).catch(() => {});
}

/** In a copied command, an upload is the user's own file. */
export const referenceTo = (source, forCurl) => (forCurl && !source.job ? new File([], source.name) : source.id);
