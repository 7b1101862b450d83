// Fetches pictures, and gives each a ground on which it can be seen.

const RETRY_MS = [500, 1000, 2000, 5000];
const PATIENCE_MS = 10000;
const PICTURES_IN_THAT_TIME = 4;
const SAMPLE_SIDE = 96;
const CLEAR_ALPHA = 16;
const PALE_LEVEL = 225;
const PALE_SHARE = 0.2;

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** An element for `picture`, or an empty box for none. */
export function imageOf(picture, loading = "eager") {
  const image = Object.assign(new Image(), { className: "picture", alt: picture?.name ?? "", loading });
  image.addEventListener("load", () => image.classList.toggle("pale", hasPaleOutline(image)));
  if (picture) image.src = picture.url;
  return image;
}

/**
 * An element that is decoded and ready to show. It tries until `signal` aborts, and then gives null.
 * It waits longer where `among` so many pictures share the link.
 */
export async function load(picture, signal, onTrouble, among = 1) {
  const patience = PATIENCE_MS * Math.max(among / PICTURES_IN_THAT_TIME, 1);
  for (let round = 0; !signal.aborted; round++) {
    // A new address gets past a request that hangs, and past a bad reply in the browser's cache.
    const url = round ? `${picture.url}?again=${Date.now()}` : picture.url;
    const image = imageOf({ ...picture, url });
    const cancel = () => image.removeAttribute("src");
    signal.addEventListener("abort", cancel);
    const decoded = image.decode().then(() => true, () => false);
    // Each round waits longer, or a slow link would never finish.
    const arrived = await Promise.race([decoded, sleep(patience * (round + 1))]);
    signal.removeEventListener("abort", cancel);
    if (arrived) return image;
    cancel();
    if (!signal.aborted) onTrouble();
    await sleep(RETRY_MS[round] ?? RETRY_MS.at(-1));
  }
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
