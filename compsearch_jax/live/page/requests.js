// What both pages need to talk to the server.

import { sleep } from "./pictures.js";

const RETRY_MS = [300, 1000, 3000];
const PATIENCE_MS = 10000;
const WATCH_MS = 2000;

class Silence extends Error {
  message = "The server does not answer. Your earlier picks are saved; try again.";
}

export const token = () =>
  [...crypto.getRandomValues(new Uint32Array(4))].map((n) => n.toString(16).padStart(8, "0")).join("");

/** Read or write storage. A browser may forbid it, and the page then only forgets on a reload. */
export function stored(storage, name, value) {
  try {
    if (value !== undefined) window[storage].setItem(`compsearch-${name}`, value);
    return window[storage].getItem(`compsearch-${name}`);
  } catch {
    return value;
  }
}

/** Every request may be sent twice and count once, so a lost one is tried again. */
export async function call(route, body) {
  const post = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  let failure;
  for (const pause of [0, ...RETRY_MS]) {
    await sleep(pause);
    try {
      const reply = await fetch(`api/${route}`, { ...post, signal: AbortSignal.timeout(PATIENCE_MS) });
      const content = await reply.json();
      if (reply.status < 500) return { httpStatus: reply.status, ...content };
      failure = content.detail ? new Error(content.detail) : new Silence();
    } catch {
      failure = new Silence();
    }
  }
  throw failure;
}

/** Put `error` in `element`. If the server was silent, take it away once it answers. */
export async function showError(element, error) {
  const text = new Text(error.message);
  element.replaceChildren(text);
  while (error instanceof Silence && text.isConnected) {
    await sleep(WATCH_MS);
    const reply = await fetch("api/status", { signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => null);
    if (reply?.ok) text.remove();
  }
}
