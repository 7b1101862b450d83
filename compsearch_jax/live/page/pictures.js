// Fetches pictures, and gives each a ground on which it can be seen.

const RETRY_MS = [500, 1000, 2000, 5000];
const PATIENCE_MS = 10000;
// A browser opens six connections to a server. Pictures that hang must leave some for the answers.
const MOST_AT_ONCE = 4;
const SAMPLE_SIDE = 96;
const CLEAR_ALPHA = 16;
const PALE_LEVEL = 225;
const PALE_SHARE = 0.2;

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** An element for `picture`, or an empty box for none. */
export function imageOf(picture) {
  const image = Object.assign(new Image(), { className: "picture", alt: picture?.name ?? "" });
  image.addEventListener("load", () => image.classList.toggle("pale", hasPaleOutline(image)));
  if (picture) image.src = picture.url;
  return image;
}

/** An element that is decoded and ready to show. It tries until `signal` aborts, and then gives null. */
export async function load(picture, signal, onTrouble) {
  for (let round = 0; !signal.aborted; round++) {
    // A new address gets past a request that hangs, and past a bad reply in the browser's cache.
    const url = round ? `${picture.url}?again=${Date.now()}` : picture.url;
    // Each round waits longer, or a slow link would never finish.
    const image = await inTurn(() => attempt({ ...picture, url }, signal, PATIENCE_MS * (round + 1)));
    if (image) return image;
    if (!signal.aborted) onTrouble();
    await sleep(RETRY_MS[round] ?? RETRY_MS.at(-1));
  }
  return null;
}

let underWay = 0;
const queue = [];

async function inTurn(work) {
  if (underWay < MOST_AT_ONCE) underWay++;
  else await new Promise((resolve) => queue.push(resolve));
  try {
    return await work();
  } finally {
    if (queue.length) queue.shift()();
    else underWay--;
  }
}

async function attempt(picture, signal, patience) {
  if (signal.aborted) return null;
  const image = imageOf(picture);
  const arrived = await new Promise((resolve) => {
    image.decode().then(() => resolve(true), () => resolve(false));
    signal.addEventListener("abort", () => resolve(false));
    setTimeout(() => resolve(false), patience);
  });
  if (arrived) return image;
  image.removeAttribute("src"); // This frees the connection.
  return null;
}

/** Whether much of the artwork is nearly white where it meets a transparent ground. */
function hasPaleOutline(image) {
  const canvas = Object.assign(document.createElement("canvas"), { width: SAMPLE_SIDE, height: SAMPLE_SIDE });
  let pixels;
  try {
    const context = canvas.getContext("2d", { willReadFrequently: true });
    context.drawImage(image, 0, 0, SAMPLE_SIDE, SAMPLE_SIDE);
    pixels = context.getImageData(0, 0, SAMPLE_SIDE, SAMPLE_SIDE).data;
  } catch {
    return false; // Some browsers do not let a page read some SVGs.
  }
  const isClear = (at) => pixels[at + 3] < CLEAR_ALPHA;
  const neighbours = [-4, 4, -4 * SAMPLE_SIDE, 4 * SAMPLE_SIDE];
  let outline = 0;
  let pale = 0;
  for (let at = 0; at < pixels.length; at += 4) {
    if (isClear(at) || !neighbours.some((step) => isClear(at + step))) continue;
    outline++;
    if (0.3 * pixels[at] + 0.59 * pixels[at + 1] + 0.11 * pixels[at + 2] > PALE_LEVEL) pale++;
  }
  return pale > PALE_SHARE * outline;
}
