// What outlasts a reload, for this tab only. A browser may refuse storage, and then nothing does.

// Gateways under different paths of one host share its storage.
const named = (name) => `cosmos ${location.pathname} ${name}`;

export function recall(name) {
  try {
    return JSON.parse(sessionStorage.getItem(named(name)));
  } catch {
    return null;
  }
}

export function remember(name, value) {
  try {
    sessionStorage.setItem(named(name), JSON.stringify(value));
  } catch {
    // The page works without it.
  }
}
