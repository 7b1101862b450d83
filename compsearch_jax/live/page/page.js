// The server holds the search; this page shows it, and sends what the visitor does.

// An answer comes back faster than the second click of a double click, which must not answer too.
const SETTLE_MS = 350;
const RETRY_MS = [300, 1000, 3000];
const PATIENCE_MS = 10000;
const KEYS = { 0: "cant-tell", u: "undo", Backspace: "undo" };

const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const token = () =>
  [...crypto.getRandomValues(new Uint32Array(4))].map((n) => n.toString(16).padStart(8, "0")).join("");

/** Read or write storage. A browser may forbid it, and the page then only forgets on a reload. */
function stored(storage, name, value) {
  try {
    if (value !== undefined) window[storage].setItem(`compsearch-${name}`, value);
    return window[storage].getItem(`compsearch-${name}`);
  } catch {
    return value;
  }
}

const visitor = stored("localStorage", "visitor") || stored("localStorage", "visitor", token());
let search = null;
let busy = false;

/** Every request may be sent twice and count once, so a lost one is tried again. */
async function call(route, body) {
  const post = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  for (const pause of [0, ...RETRY_MS]) {
    await sleep(pause);
    try {
      const reply = await fetch(`api/${route}`, { ...post, signal: AbortSignal.timeout(PATIENCE_MS) });
      if (reply.status < 500) return { code: reply.status, ...(await reply.json()) };
    } catch {
      // The next round tries again.
    }
  }
  throw new Error("The server does not answer. Your earlier picks are saved; try again.");
}

/** Run `work` unless something else is under way. */
async function alone(work) {
  if (busy) return;
  const mark = (value) => {
    busy = value;
    for (const button of all("button")) button.setAttribute("aria-disabled", value);
  };
  mark(true);
  byId("message").textContent = "";
  const settled = sleep(SETTLE_MS);
  try {
    await work();
  } catch (error) {
    byId("message").textContent = error.message;
  }
  await settled;
  mark(false);
}

function open(name) {
  const moved = byId(name).hidden;
  for (const section of all("section")) section.hidden = section.id !== name;
  if (moved || !document.activeElement.offsetParent) byId(name).querySelector("h1").focus();
}

function place(image, picture) {
  image.hidden = !picture;
  if (picture) Object.assign(image, { src: picture.url, alt: picture.name });
}

/** Wait for pictures, so that nobody answers a screen that is half the last one. */
function preload(pictures) {
  const decoded = pictures.map(({ url }) => Object.assign(new Image(), { src: url }).decode());
  return Promise.race([Promise.allSettled(decoded), sleep(PATIENCE_MS)]);
}

function home() {
  search = null;
  stored("sessionStorage", "search", "");
  open("home");
}

async function gallery() {
  const [{ pictures }, { items: count }] = await Promise.all([call("pictures"), call("status")]);
  byId("gallery-note").textContent =
    pictures.length < count ? `These are ${pictures.length} of the ${count.toLocaleString("en")}.` : "";
  byId("others").hidden = pictures.length === count;
  const images = pictures.map((picture) => {
    const image = Object.assign(new Image(), { className: "picture", loading: "lazy" });
    place(image, picture);
    return image;
  });
  byId("sample").replaceChildren(...images);
  open("gallery");
}

async function show(reply) {
  if (reply.code === 404 || reply.status === "given-up") home();
  else if (reply.search) {
    stored("sessionStorage", "search", reply.search);
    await preload([...reply.options, reply.target].filter(Boolean));
    search = reply;
    for (const button of all("[data-action=undo]")) button.disabled = !search.answers;
    (search.status === "found" ? showFound : showQuestion)(search);
  }
  if (reply.detail) throw new Error(reply.detail);
}

function showQuestion({ options, target, answers }) {
  const question = target ? "Which is closest to this one?" : "Which is closest to yours?";
  byId("question").textContent = options.length ? question : "You have seen every picture";
  byId("progress").textContent = options.length ? `Screen ${answers + 1}` : "Undo, or give up.";
  place(byId("target"), target);
  all(".option").forEach((option, position) => {
    option.hidden = position >= options.length;
    place(option.querySelector("img"), options[position]);
  });
  all("[data-action=cant-tell]")[0].disabled = !options.length;
  open("search");
}

function showFound({ target, answers }) {
  byId("outcome").textContent = `Found in ${answers} ${answers === 1 ? "screen" : "screens"}`;
  place(byId("found"), target);
  byId("found-name").textContent = target.name;
  open("done");
}

async function start(mode) {
  await show(await call("searches", { mode, visitor, key: token() }));
}

async function act({ action, position }) {
  const body = { revision: search.revision, action, position: position && Number(position) };
  await show(await call(`searches/${search.search}`, body));
}

function press(button) {
  if (button.dataset.action) return act(button.dataset);
  if (button.dataset.start) return start(button.dataset.start);
  if ("home" in button.dataset) return home();
  return button.id === "again" && search.mode === "shown" ? start("shown") : gallery();
}

/** The button that a key stands for. Digits go by their place, which Shift does not change. */
function buttonFor({ code, key, shiftKey }) {
  const digit = /^(?:Digit|Numpad)([0-4])$/.exec(code)?.[1];
  const action = KEYS[digit ?? (key.length > 1 ? key : key.toLowerCase())];
  if (!action && !digit) return undefined;
  const selector = action
    ? `[data-action=${action}]`
    : `[data-action=${shiftKey ? "found" : "closest"}][data-position="${digit - 1}"]`;
  return all(selector).find((button) => button.offsetParent);
}

for (let position = 0; position < 4; position++) {
  const option = byId("option").content.cloneNode(true);
  option.querySelectorAll("button").forEach((button, shifted) => {
    button.dataset.position = position;
    button.setAttribute("aria-keyshortcuts", `${shifted ? "Shift+" : ""}${position + 1}`);
    button.querySelector("kbd").textContent = `${shifted ? "Shift " : ""}${position + 1}`;
  });
  byId("options").append(option);
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (button && !button.disabled) alone(() => press(button));
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const button = buttonFor(event);
  // A key that is held down answers once, be it a shortcut or Enter on a button.
  if (button || (event.repeat && event.key === "Enter")) event.preventDefault();
  if (!event.repeat) button?.click();
});

const earlier = stored("sessionStorage", "search");
if (earlier) alone(async () => show(await call(`searches/${earlier}`)));
else home();
