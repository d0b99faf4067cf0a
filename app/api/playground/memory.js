// What the page remembers. A browser may refuse storage, and then nothing outlasts a reload.

// Gateways under different paths of one host share its storage.
const PREFIX = `cosmos ${new URL(".", location.href).pathname} `;
const MOST_KEPT = 50;
let isForgotten = false;

function read(storage, name) {
  try {
    return JSON.parse(window[storage].getItem(PREFIX + name));
  } catch {
    return null;
  }
}

function write(storage, name, value) {
  try {
    if (!isForgotten) window[storage].setItem(PREFIX + name, JSON.stringify(value));
  } catch {
    // The page works without it.
  }
}

/** For this tab only. */
export const recall = (name) => read("sessionStorage", name);

export const remember = (name, value) => write("sessionStorage", name, value);

/** What belongs to one video outlasts the tab, for the latest videos. */
export const keptFor = (name, key) => new Map(read("localStorage", name)).get(key);

export function keepFor(name, key, value) {
  const others = (read("localStorage", name) ?? []).filter(([other]) => other !== key);
  write("localStorage", name, [...others, ...(value ? [[key, value]] : [])].slice(-MOST_KEPT));
}

export const keepsAny = (...names) => names.some((name) => read("localStorage", name)?.length);

/** Nothing is written after this, not even as the page closes. */
export function forgetAll() {
  isForgotten = true;
  try {
    for (const storage of [sessionStorage, localStorage])
      for (const name of Object.keys(storage)) if (name.startsWith(PREFIX)) storage.removeItem(name);
  } catch {
    // Then nothing was stored.
  }
}
