// Fits a screen of many options into the window. The style sheet alone lays out up to four.

const MOST_UNCROWDED = 4;
// In CSS pixels. Below the least, the page scrolls instead.
const LEAST_SIDE = 48;
const MOST_SIDE = 256;

/** Choose the number of columns that makes the pictures in `box` largest, with no scrolling. */
export function arrange(box) {
  const options = [...box.children].filter((option) => !option.hidden);
  const crowded = options.length > MOST_UNCROWDED;
  box.classList.toggle("crowded", crowded);
  box.removeAttribute("style");
  if (!crowded || !box.offsetParent) return;

  const main = box.closest("main");
  const gap = parseFloat(getComputedStyle(box).columnGap);
  const below = options[0].offsetHeight - options[0].querySelector("img").offsetHeight;
  const width = box.parentElement.clientWidth - 1;
  const height = document.documentElement.clientHeight - (main.offsetHeight - box.offsetHeight) - 1;

  let best = { side: 0, columns: 1 };
  for (let rows = 1; rows <= options.length; rows++) {
    const columns = Math.ceil(options.length / rows);
    const tall = Math.max((height + gap) / rows - gap - below, LEAST_SIDE);
    const side = Math.floor(Math.min((width + gap) / columns - gap, tall, MOST_SIDE));
    if (side > best.side) best = { side, columns };
  }
  box.style.setProperty("--columns", best.columns);
  box.style.setProperty("--side", `${best.side}px`);
}
