// The server holds a participant's place; this page shows the question, and sends the answer.

import { meaningOf } from "./keys.js";
import { load, sleep } from "./pictures.js";
import { call, showError, stored, token } from "./requests.js";

// A click this soon after a question appears was meant for the one before.
const SETTLE_MS = 350;
// A shorter wait is not shown, since it would only flicker.
const UNNOTICED_MS = 250;
// Long enough to see the code, and that the answers are saved.
const LEAVING_MS = 3000;
const HTTP = { forbidden: 403, conflict: 409, invalid: 422 };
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
/** The digest of the consent text to which the participant has agreed. */
let agreed = null;
let busy = false;
/** When the question appeared. It is null until it takes an answer. */
let shownAt = null;
/** The seconds until the first click on it. They stand if that cannot be sent. */
let seconds = null;
/** Whether the finger, button or key went down before that. */
let pressedEarly = false;

function open(name) {
  for (const section of sections) section.hidden = section.id !== name;
  byId(name).querySelector("h1").focus();
}

/** The study and the id in the link, under any of its names and in any letter case, or else a token for this tab. */
function identity() {
  const parameters = new URLSearchParams(location.search.replaceAll("+", "%2B")); // No id has spaces, so a plus is a plus.
  const given = new Map([...parameters].map(([name, id]) => [name.toLowerCase(), id.trim()]));
  const id = study.id_parameters.map((name) => given.get(name.toLowerCase())).find(Boolean);
  const place = { study: given.get("study_id") ?? "" };
  if (id) return { ...place, id };
  return { ...place, visitor: stored("sessionStorage", "participant") || stored("sessionStorage", "participant", token()) };
}

function markButtons() {
  byId("choices").setAttribute("aria-busy", busy);
  for (const button of document.querySelectorAll("button")) button.setAttribute("aria-disabled", busy);
}

/** Run `work`, and take no other click meanwhile. */
async function alone(work) {
  busy = true;
  markButtons();
  byId("message").textContent = byId("note").textContent = "";
  const slow = setTimeout(() => (byId("loading").textContent = "Loading…"), SETTLE_MS + UNNOTICED_MS);
  try {
    await work();
  } catch (error) {
    showError(byId("message"), error);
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
  await join(false);
}

async function join(begin) {
  const reply = await call("participants", { ...who, begin, consent: agreed });
  if (reply.httpStatus === HTTP.forbidden) return resume(); // The consent text has changed meanwhile.
  if (reply.httpStatus !== HTTP.invalid) return show(reply);
  byId("cause").textContent = reply.detail;
  open("stopped");
}

async function show(reply) {
  const earlier = view;
  if (reply.status) view = reply;
  if (reply.status === "new") showWelcome();
  if (reply.status === "open") await showQuestion();
  if (reply.status === "finished") showEnd();
  if (reply.httpStatus === HTTP.conflict) {
    const cause = reply.answers > earlier.answers ? "You had answered that one already." : "That question was replaced.";
    if (reply.status === "open") byId("note").textContent = `${cause} Please go on with this one.`;
  } else if (reply.detail) throw new Error(reply.detail);
}

function showWelcome() {
  if ("earlier_code" in view) {
    const code = view.earlier_code ? ` Its code was ${view.earlier_code}.` : "";
    byId("note").textContent = `You finished an earlier version of this study.${code}`;
  }
  if (study.consent && agreed !== study.consent_digest) {
    byId("consent").textContent = study.consent;
    return open("consenting");
  }
  byId("instructions").textContent = study.instructions || WORDS[study.task].instructions;
  const length = study.questions === 1 ? "There is 1 question" : `There are ${study.questions.toLocaleString("en")} questions`;
  byId("length").textContent = `${length}. Your answers and their timing are saved, and a reload keeps your place.`;
  open("welcome");
}

function contentOf(item) {
  if (!item.url) return element("span", { textContent: item.name, dir: "auto" });
  const onTrouble = async () => {
    byId("loading").textContent = "A picture has not loaded. Trying again…";
    // If its file has gone, the server has another question by now.
    const now = await call("participants", { ...who, begin: false }).catch(() => view);
    if (now.stamp && now.stamp !== view.stamp) location.reload();
  };
  return load(item, new AbortController().signal, onTrouble);
}

/** All items appear at once, so that the time of an answer does not include their loading. */
async function showQuestion() {
  shownAt = seconds = null;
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
  byId("asking").classList.toggle("words", !view.options[0].url);
  if (byId("asking").hidden) open("asking");
  fitWords();
  await new Promise(requestAnimationFrame); // There is none while the tab is hidden.
  const appeared = performance.now();
  await sleep(SETTLE_MS);
  shownAt = appeared;
}

/** Shrink the type on all cards alike, until the longest word fits on a line. */
function fitWords() {
  const asking = byId("asking");
  asking.style.removeProperty("--fit");
  asking.classList.add("measuring");
  const shares = [...asking.querySelectorAll(".item > span")].map((text) => text.parentElement.clientWidth / (text.offsetWidth + 2));
  asking.classList.remove("measuring");
  asking.style.setProperty("--fit", Math.min(1, ...shares));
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
  seconds ??= (performance.now() - shownAt) / 1000;
  const body = { place: view.answers, position, seconds, stamp: view.stamp };
  await show(await call(`participants/${view.participant}`, body));
  // Only the last answer leads away, so that whoever comes back for the code can read it.
  if (view.return_url) {
    byId("leaving").hidden = false;
    setTimeout(() => {
      byId("leaving").hidden = true;
      location.assign(view.return_url);
    }, LEAVING_MS);
  }
}

const ACTIONS = {
  agree() {
    agreed = study.consent_digest;
    showWelcome();
    return sleep(SETTLE_MS); // Or a double click could skip the instructions.
  },
  decline: () => open("declined"),
  reconsider: showWelcome,
  begin: () => join(true),
  resume,
};

addEventListener("resize", fitWords);

document.addEventListener("pointerdown", () => (pressedEarly = busy));

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  const early = pressedEarly;
  pressedEarly = false; // A screen reader clicks without pressing.
  if (!button || busy || early) return;
  alone(ACTIONS[button.id] ?? (() => answer(Number(button.dataset.position))));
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
