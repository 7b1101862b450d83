// The server holds a participant's place; this page shows the question, and sends the answer.

import { meaningOf } from "./keys.js";
import { load, sleep } from "./pictures.js";
import { call, stored, token } from "./requests.js";

// A click this soon after a question appears was meant for the one before.
const SETTLE_MS = 350;
// A shorter wait is not shown, since it would only flicker.
const UNNOTICED_MS = 250;
const WORDS = {
  triplet: {
    question: "Which of the two below is more like the one on top?",
    instructions: "Each question shows one item on top, and two below. Pick the one below that is more like the one on top.",
  },
  "odd-one-out": {
    question: "Which is the odd one out?",
    instructions: "Each question shows three items. Pick the one that is least like the other two.",
  },
};

const byId = (id) => document.getElementById(id);
const sections = [...document.querySelectorAll("section")];
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

let study = null;
let who = null;
let view = null;
let busy = false;
/** When the question appeared. It is null until it takes an answer. */
let shownAt = null;
/** Whether the finger, button or key went down before that. */
let pressedEarly = false;

function open(name) {
  for (const section of sections) section.hidden = section.id !== name;
  byId(name).querySelector("h1").focus();
}

/** The id in the link, under any of its names and in any letter case, or else a token for this tab. */
function identity() {
  const given = new Map([...new URLSearchParams(location.search)].map(([name, id]) => [name.toLowerCase(), id.trim()]));
  const id = study.id_parameters.map((name) => given.get(name.toLowerCase())).find(Boolean);
  if (id) return { id };
  return { visitor: stored("sessionStorage", "participant") || stored("sessionStorage", "participant", token()) };
}

function markButtons() {
  byId("choices").setAttribute("aria-busy", busy);
  for (const button of document.querySelectorAll("button")) button.setAttribute("aria-disabled", busy);
}

/** Run `work`, and take no other click meanwhile. */
async function alone(work) {
  busy = true;
  markButtons();
  byId("message").textContent = "";
  const slow = setTimeout(() => (byId("loading").textContent = "Loading…"), SETTLE_MS + UNNOTICED_MS);
  try {
    await work();
  } catch (error) {
    byId("message").textContent = error.message;
  }
  clearTimeout(slow);
  byId("loading").textContent = "";
  if (sections.every((section) => section.hidden)) open("interrupted");
  busy = false;
  markButtons();
}

async function resume() {
  study = await call("study");
  who ??= identity();
  await show(await call("participants", { ...who, begin: false }));
}

async function show(reply) {
  if (reply.status) view = reply;
  if (reply.status === "new") showWelcome();
  if (reply.status === "open") await showQuestion();
  if (reply.status === "finished") showEnd();
  if (reply.detail) throw new Error(reply.detail);
}

function showWelcome() {
  byId("instructions").textContent = study.instructions || WORDS[study.task].instructions;
  const length = study.questions === 1 ? "There is 1 question" : `There are ${study.questions.toLocaleString("en")} questions`;
  byId("length").textContent = `${length}. Your answers and their timing are saved, and a reload keeps your place.`;
  open("welcome");
}

function contentOf(item) {
  if (!item.url) return element("span", { textContent: item.name, dir: "auto" });
  const onTrouble = () => (byId("loading").textContent = "A picture has not loaded. Trying again…");
  return load(item, new AbortController().signal, onTrouble);
}

/** All items appear at once, so that the time of an answer does not include their loading. */
async function showQuestion() {
  shownAt = null;
  const arrival = Promise.all([view.anchor, ...view.options].map((item) => item && contentOf(item)));
  if (!(await Promise.race([arrival, sleep(UNNOTICED_MS)]))) {
    for (const box of document.querySelectorAll(".item")) box.replaceChildren();
  }
  const [anchor, ...options] = await arrival;
  byId("anchor").hidden = !anchor;
  byId("anchor").replaceChildren(anchor ?? "");
  options.forEach((content, position) => choice(position).firstChild.replaceChildren(content));
  byId("question").textContent = WORDS[study.task].question;
  byId("count").textContent = `Question ${view.answers + 1} of ${view.questions}`;
  Object.assign(byId("bar"), { max: view.questions, value: view.answers });
  if (byId("asking").hidden) open("asking");
  await new Promise(requestAnimationFrame); // There is none while the tab is hidden.
  const appeared = performance.now();
  await sleep(SETTLE_MS);
  shownAt = appeared;
}

/** The button for an option. It stays from question to question, and so keeps the keyboard's focus. */
function choice(position) {
  if (position === byId("choices").children.length) {
    const button = element("button");
    button.dataset.position = position;
    button.setAttribute("aria-keyshortcuts", position + 1);
    button.setAttribute("aria-disabled", true);
    button.append(element("span", { className: "item" }), element("kbd", { textContent: position + 1 }));
    byId("choices").append(button);
  }
  return byId("choices").children[position];
}

function showEnd() {
  shownAt = null;
  byId("with-code").hidden = !view.code;
  byId("code").textContent = view.code ?? "";
  byId("with-link").hidden = !view.return_url;
  if (view.return_url) byId("return").href = view.return_url;
  open("finished");
}

async function answer(position) {
  const body = { place: view.answers, position, seconds: (performance.now() - shownAt) / 1000 };
  await show(await call(`participants/${view.participant}`, body));
}

document.addEventListener("pointerdown", () => (pressedEarly = busy));

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  const early = pressedEarly;
  pressedEarly = false; // A screen reader clicks without pressing.
  if (!button || busy || early) return;
  if (button.id === "begin") alone(async () => show(await call("participants", who)));
  else if (button.id === "resume") alone(resume);
  else alone(() => answer(Number(button.dataset.position)));
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || byId("asking").hidden) return;
  const meaning = meaningOf(event);
  const button = meaning?.action === "closest" && byId("choices").children[meaning.position];
  // A key that is held down answers once, be it a shortcut or Enter on a button.
  if (button || (event.repeat && event.key === "Enter")) event.preventDefault();
  if (event.repeat) return;
  pressedEarly = busy;
  if (button) button.click();
});

alone(resume);
