// Calls to the gateway. Every path is relative, so the page works under any root path.

import { askForKey, authorization } from "./key.js";

export class ApiError extends Error {
  constructor({ message, code, param }, status = 0) {
    super(message);
    Object.assign(this, { code, param, status });
  }

  /** The request has a mistake, so nothing was done. */
  get isRefusal() {
    return this.status >= 400 && this.status < 500;
  }

  /** The server or a proxy is away for now, and the same call may work later. */
  get isPassing() {
    return this.code === "unreachable" || this.code === "shutting_down" || [502, 503, 504].includes(this.status);
  }
}

const unreachable = () => new ApiError({ message: "The server does not answer.", code: "unreachable" });

export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

// crypto.randomUUID exists only on HTTPS and localhost.
export const randomToken = () => [...crypto.getRandomValues(new Uint32Array(4))].map((n) => n.toString(36)).join("");

/** The server's URLs begin with its public URL, which need not be where this page came from. */
export const local = (url) => url && url.slice(url.lastIndexOf("/v1/") + 1);

const COLLECTIONS = { video: "videos", image: "images", analysis: "analyses", file: "files" };

export const pathOf = (id) => `v1/${COLLECTIONS[id.split(/[_-]/)[0]]}/${id}`;

export async function call(path, { headers, ...options } = {}) {
  for (;;) {
    const response = await fetch(path, { ...options, headers: { ...authorization(), ...headers } }).catch((error) => {
      throw options.signal?.aborted ? error : unreachable();
    });
    if (response.ok) return response;
    if (response.status !== 401) throw await errorOf(response);
    await askForKey();
  }
}

async function errorOf(response) {
  const body = await response.json().catch(() => null);
  const fallback = { message: `The server answered with HTTP ${response.status}.` };
  return new ApiError(body?.error?.message ? body.error : fallback, response.status);
}

export const get = async (path, options) => (await call(path, options)).json();

export const remove = (path, options) =>
  call(path, { method: "DELETE", ...options }).catch((error) => {
    if (error.status !== 404) throw error;
  });

/** Sends a FormData as it is, and anything else as JSON. */
export function post(path, fields = {}, { headers, signal } = {}) {
  const body = fields instanceof FormData ? fields : new Blob([JSON.stringify(fields)], { type: "application/json" });
  return call(path, { method: "POST", body, headers, signal });
}

/** The events of a stream. Throws on an error event, and if the stream breaks off. */
export async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (;;) {
    const { value, done } = await reader.read().catch((error) => {
      throw error.name === "AbortError" ? error : unreachable();
    });
    if (done) throw unreachable();
    const frames = (pending + value).split("\n\n");
    pending = frames.pop();
    for (const frame of frames.filter((text) => text.startsWith("data: "))) {
      if (frame === "data: [DONE]") return;
      const event = JSON.parse(frame.slice("data: ".length));
      // A failed job has an `error` too.
      if (event.error && !event.id) throw new ApiError(event.error);
      yield event;
    }
  }
}

/** Runs `attempt` again while the server is away. `onTrouble` is told of each failure. */
export async function persistently(attempt, signal, onTrouble) {
  while (!signal.aborted) {
    try {
      return await attempt();
    } catch (error) {
      if (signal.aborted) return;
      if (!error.isPassing) throw error;
      onTrouble(error);
      await sleep(1500);
    }
  }
}

/** Tells `update` of a job now and at each change, until it has ended. It outlasts a restart of the server. */
export function follow(id, signal, update, onTrouble) {
  async function listen() {
    for await (const event of events(await call(`${pathOf(id)}/events`, { signal })))
      if (event.id === id) await update(event);
  }
  return persistently(listen, signal, onTrouble);
}
