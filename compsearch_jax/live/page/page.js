// The server holds the search; this page shows it, and sends what the visitor does.

import { CLOSEST_KEYS, FOUND_KEYS, meaningOf } from "./keys.js";
import { arrange } from "./layout.js";
import { imageOf, load, sleep } from "./pictures.js";
import { call, showError, stored, token } from "./requests.js";

// A click this soon after the last, or after pictures appear, was meant for what was there before.
const SETTLE_MS = 350;
// A shorter wait is not shown, since it would only flicker.
const UNNOTICED_MS = 250;
const ANSWERS = ["closest", "found", "cant-tell"];
const LOADING = "Loading the pictures…";
const TROUBLE = "A picture has not loaded. Trying again…";
const WORDS = {
  shown: {
    question: "Which is closest to this one?",
    how: "Pick the closest picture, until this one appears.",
    found: "That’s it",
  },
  any: {
    question: "Which is closest to yours?",
    how: "Pick the closest picture. If yours is here, press “It’s mine”: a picture does not come back, unless you undo.",
    found: "It’s mine",
  },
};

const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const nextFrame = () => new Promise(requestAnimationFrame);

const visitor = stored("localStorage", "visitor") || stored("localStorage", "visitor", token());
let search = null;
let busy = false;
/** Stops the loading of pictures that are no longer wanted. */
let loading = new AbortController();
/** When the pictures of `search` appeared. It is null until they take an answer. */
let shownAt = null;
/** The seconds until the first answer about them. They stand if that cannot be sent. */
let seconds = null;
/** Whether the finger, button or key went down before that. */
let pressedEarly = false;

const isAnswer = (button) => ANSWERS.includes(button.dataset.action);
const isHeld = (button) => busy || (isAnswer(button) && shownAt === null);

/** With `disabled`, a button would lose the keyboard's focus at every screen. */
function markButtons() {
  for (const button of all("button")) button.setAttribute("aria-disabled", isHeld(button));
}

/** Run `work`, and take no other click meanwhile. */
async function alone(work) {
  busy = true;
  markButtons();
  byId("message").textContent = "";
  const settled = sleep(SETTLE_MS);
  try {
    await work();
  } catch (error) {
    showError(byId("message"), error);
  }
  if (all("section").every((section) => section.hidden)) open("interrupted");
  await settled;
  busy = false;
  markButtons();
}

function open(name) {
  const moved = byId(name).hidden;
  for (const section of all("section")) section.hidden = section.id !== name;
  if (moved || !document.activeElement.offsetParent) byId(name).querySelector("h1").focus();
}

/** Take no more answers about what is on the screen, and stop fetching for it. */
function leaveScreen() {
  loading.abort();
  loading = new AbortController();
  shownAt = seconds = null;
  byId("loading").textContent = "";
  byId("sample").replaceChildren();
}

function home() {
  leaveScreen();
  search = null;
  stored("sessionStorage", "search", "");
  open("home");
}

/** A picture is put in, and counted, once it has arrived. */
async function gallery() {
  const { pictures, count } = await call("pictures");
  leaveScreen();
  const { signal } = loading;
  const tally = () => {
    const shown = byId("sample").children.length;
    byId("gallery-note").textContent = shown < count ? `These are ${shown} of the ${count.toLocaleString("en")}.` : "";
    if (shown === pictures.length) byId("loading").textContent = "";
  };
  byId("loading").textContent = LOADING;
  byId("others").hidden = pictures.length === count;
  tally();
  pictures.forEach(async (picture) => {
    const image = await load(picture, signal, () => (byId("loading").textContent = TROUBLE));
    if (signal.aborted) return;
    byId("sample").append(image);
    tally();
  });
  open("gallery");
}

async function show(reply) {
  if (reply.httpStatus === 404 || reply.status === "given-up") home();
  else if (reply.search) {
    leaveScreen();
    search = reply;
    stored("sessionStorage", "search", search.search);
    for (const button of all("[data-action=undo]")) button.disabled = !search.answers;
    await (search.status === "found" ? showFound : showQuestion)(search, loading.signal);
  }
  if (reply.detail) throw new Error(reply.detail);
}

/** Put `image` in the place of the element with that id. */
function place(id, image) {
  byId(id).replaceWith(Object.assign(image, { id }));
}

/** It returns before slow pictures arrive, so that the visitor can still undo or give up. */
async function showQuestion(view, signal) {
  let notice = LOADING;
  let asking = null;
  const onTrouble = () => {
    byId("loading").textContent = notice = TROUBLE;
    asking ??= askAgain(view, signal).finally(() => (asking = null));
  };
  // The target stays from screen to screen, even if it could not be fetched again.
  const hasTarget = view.target && byId("target").src.includes(view.target.url);
  const fetched = (picture) => load(picture, signal, onTrouble);
  const target = hasTarget ? byId("target") : view.target && fetched(view.target);
  const arrival = Promise.all([target, ...view.options.map(fetched)]);

  if (!(await Promise.race([arrival, sleep(UNNOTICED_MS)]))) {
    drawQuestion(view, hasTarget ? target : null, []);
    byId("loading").textContent = notice;
  }
  arrival.then(async ([targetImage, ...images]) => {
    if (signal.aborted) return;
    drawQuestion(view, targetImage, images);
    byId("loading").textContent = "";
    await nextFrame(); // There is none while the tab is hidden.
    const appeared = performance.now();
    await sleep(SETTLE_MS);
    if (signal.aborted) return;
    shownAt = appeared;
    markButtons();
  });
}

/** If a picture's file has gone, the server has another screen by now. */
async function askAgain(view, signal) {
  const reply = await call(`searches/${view.search}`).catch(() => view);
  while (busy) await sleep(UNNOTICED_MS);
  if (!signal.aborted && reply.revision !== view.revision) await alone(() => show(reply));
}

/** Draw empty boxes where there are no images yet. */
function drawQuestion({ mode, options, answers }, targetImage, images) {
  const words = WORDS[mode];
  const waiting = images.length < options.length;
  byId("question").textContent = options.length ? words.question : "You have seen every picture";
  byId("how").textContent = options.length ? words.how : "Undo, or give up.";
  byId("progress").textContent = waiting || !options.length ? "" : `Screen ${answers + 1}`;
  byId("options").setAttribute("aria-busy", waiting);
  place("target", targetImage ?? imageOf(null));
  byId("target").hidden = mode !== "shown";
  all(".option").forEach((option, position) => {
    option.hidden = position >= options.length;
    option.querySelector("img").replaceWith(images[position] ?? imageOf(null));
    option.querySelector("[data-action=found] span").textContent = words.found;
  });
  all("[data-action=cant-tell]")[0].disabled = !options.length;
  open("search");
  arrange(byId("options"));
}

function showFound({ target, answers }, signal) {
  byId("outcome").textContent = `Found in ${answers} ${answers === 1 ? "screen" : "screens"}`;
  byId("found-name").textContent = target.name;
  place("found", imageOf(null));
  load(target, signal, () => {}).then((image) => {
    if (!signal.aborted) place("found", image);
  });
  open("done");
}

/** Show the server's reply, and say so if it is slow to come. */
async function send(route, body) {
  const slow = setTimeout(() => (byId("waiting").textContent = "Waiting for the server…"), SETTLE_MS);
  const reply = await call(route, body).finally(() => {
    clearTimeout(slow);
    byId("waiting").textContent = "";
  });
  await show(reply);
}

const start = (mode) => send("searches", { mode, visitor, key: token() });
const resume = () => send(`searches/${stored("sessionStorage", "search")}`);

function act(button) {
  const { action, position } = button.dataset;
  const body = { revision: search.revision, action, position: position && Number(position) };
  if (isAnswer(button)) body.seconds = seconds ??= (performance.now() - shownAt) / 1000;
  return send(`searches/${search.search}`, body);
}

function press(button) {
  button.closest("dialog")?.close();
  if (button.dataset.action) return act(button);
  if (button.dataset.start) return start(button.dataset.start);
  if ("home" in button.dataset) return home();
  if (button.id === "give-up") return byId("confirm").showModal();
  if (button.id === "resume") return resume();
  if (button.id === "again") return search.mode === "shown" ? start("shown") : gallery();
  if ("gallery" in button.dataset) return gallery();
}

function buttonFor(event) {
  const meaning = meaningOf(event);
  if (!meaning || byId("confirm").open) return undefined;
  const position = "position" in meaning ? `[data-position="${meaning.position}"]` : "";
  return all(`[data-action=${meaning.action}]${position}`).find((button) => button.offsetParent);
}

FOUND_KEYS.forEach((foundKey, position) => {
  const option = byId("option").content.cloneNode(true);
  for (const button of option.querySelectorAll("button")) {
    const key = button.dataset.action === "found" ? foundKey : CLOSEST_KEYS[position];
    button.dataset.position = position;
    button.setAttribute("aria-keyshortcuts", key);
    button.querySelector("kbd").textContent = key;
  }
  byId("options").append(option);
});

window.addEventListener("resize", () => arrange(byId("options")));

document.addEventListener("pointerdown", () => (pressedEarly = shownAt === null));

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  const early = pressedEarly;
  pressedEarly = false; // A screen reader clicks without pressing.
  if (!button || button.disabled || isHeld(button) || (early && isAnswer(button))) return;
  alone(() => press(button));
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const button = buttonFor(event);
  // A key that is held down answers once, be it a shortcut or Enter on a button.
  if (button || (event.repeat && event.key === "Enter")) event.preventDefault();
  if (event.repeat) return;
  pressedEarly = shownAt === null;
  button?.click();
});

if (stored("sessionStorage", "search")) alone(resume);
else home();
