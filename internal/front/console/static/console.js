// Every page works without this. It adds live updates, local times and a choice of theme.
"use strict";

const root = document.documentElement;
const refreshEvery = 2000;
const lateAfter = 2000; // an answer that takes longer leaves the page in doubt
const giveUpAfter = 15000;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// This runs before the first paint, so that a chosen theme does not flash.
root.classList.add("has-script");
try {
  root.dataset.theme = localStorage.getItem("theme") ?? "";
} catch {
  // Storage may be turned off.
}

function offerTheme(button) {
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  const other = () => (root.dataset.theme ? root.dataset.theme === "dark" : prefersDark.matches) ? "light" : "dark";
  const label = () => (button.textContent = other() === "dark" ? "Dark mode" : "Light mode");
  button.hidden = false;
  label();
  prefersDark.addEventListener("change", label);
  button.addEventListener("click", () => {
    root.dataset.theme = other();
    label();
    localStorage.setItem("theme", root.dataset.theme);
  });
}

function localize(within) {
  for (const tag of all("time", within)) {
    const time = new Date(tag.dateTime);
    const isToday = time.toDateString() === new Date().toDateString();
    const day = tag.classList.contains("clock") && isToday ? {} : { month: "short", day: "numeric" };
    const zone = tag.classList.contains("zoned") ? { year: "numeric", timeZoneName: "short" } : {};
    const clock = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
    tag.textContent = time.toLocaleString(undefined, { ...day, ...zone, ...clock });
    tag.title = tag.dateTime;
  }
}

// localizeField shows a field's time, which the server gives and reads in UTC, in the reader's zone.
function localizeField(field) {
  const given = field.defaultValue && new Date(field.defaultValue + "Z");
  if (given) field.value = new Date(given - given.getTimezoneOffset() * 60000).toISOString().slice(0, -1);
  const shown = field.value;
  field.closest("label").querySelector(".zone").textContent = Intl.DateTimeFormat().resolvedOptions().timeZone;
  field.form.addEventListener("formdata", (e) => {
    // An hour comes twice when clocks go back, so a field that was left alone keeps its instant.
    const time = field.value === shown ? given : new Date(field.value);
    if (field.value) e.formData.set(field.name, time.toISOString());
  });
}

// signInAgain leaves a page whose sign-in has ended. A reader who had yet to answer a request will be told so.
function signInAgain() {
  const unanswered = document.querySelector("[data-address]:has(.answers)");
  if (unanswered) location.replace(`${unanswered.dataset.address}?unsent`);
  else location.reload();
}

// load returns another page, or null if the server says that nothing has changed.
async function load(address, options) {
  const response = await fetch(address, options);
  if (response.redirected) signInAgain();
  if (response.status === 204) return null;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const { reader } = page.body.dataset;
  if (reader && reader !== document.body.dataset.reader) location.reload(); // someone else has signed in
  localize(page);
  return page;
}

// replace keeps the keyboard's place, and marks the rows that are new.
function replace(region, fresh) {
  const focused = region.contains(document.activeElement) ? document.activeElement : null;
  for (const row of all("tr[id], li[id]", fresh)) row.toggleAttribute("data-new", !document.getElementById(row.id));
  region.replaceChildren(...fresh.childNodes);
  if (focused) all("a, button", region).find((e) => e.id === focused.id && e.href === focused.href)?.focus({ preventScroll: true });
}

// append never moves a request, or a tap could approve another than the one that was read.
// So it changes none either, and reports whether each that still waits is as the server has it.
function append(region, fresh) {
  const cards = all("article", fresh);
  for (const card of all("article", region)) {
    const isGone = !cards.some((other) => other.id === card.id);
    card.classList.toggle("gone", isGone);
    for (const control of all("button", card)) control.disabled = isGone;
  }
  for (const card of cards.filter((card) => !document.getElementById(card.id))) {
    region.querySelector(".empty")?.remove();
    sent.set(card, card.innerHTML);
    region.append(card);
  }
  return cards.every((card) => sent.get(document.getElementById(card.id)) === card.innerHTML);
}

// isInUse reports whether replacing a region would lose what the reader has selected or is typing.
function isInUse(region) {
  const selection = getSelection();
  const isBusy = (field) => field === document.activeElement || field.dataset.edited;
  const hasSelection = !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(region);
  return hasSelection || all("input, textarea, select", region).some(isBusy);
}

// sent has each region's and each request's HTML as the server last gave it.
const sent = new WeakMap();

// update copies the regions of a newer page into this one. It reports whether it could copy all that have changed.
function update(page) {
  let isComplete = true;
  for (const region of all("[data-refresh]")) {
    const fresh = page.getElementById(region.id);
    if (!fresh) throw new Error("the server sent another page");
    const html = fresh.innerHTML;
    if (region.dataset.refresh === "append") {
      if (!append(region, fresh)) isComplete = false;
    } else if (html === sent.get(region)) {
      continue;
    } else if (isInUse(region) && !fresh.hasAttribute("data-urgent")) { // such as a form that can no longer be sent
      isComplete = false;
    } else {
      replace(region, fresh);
      sent.set(region, html);
    }
  }
  return isComplete;
}

// liveStates are what the button can say, and why. Only the first means that the page is current.
const liveStates = {
  Live: "This page is current. Click to pause it.",
  Paused: "Click to resume updates.",
  Waiting: "The server has not yet said what is new.",
  Offline: "The server gave no new page. This one may be out of date.",
  "Out of date": "There are changes that would disturb what you are reading or typing. Reload to see them.",
  "Not the newest": "There are newer entries than those on this page.",
};

// keepLive asks for the page again and again, and says on a button whether what is shown is current.
function keepLive(button) {
  let stamp = "";
  let timer;
  let round = new AbortController(); // of the refresh that is under way or due
  const say = (state) => {
    if (button.dataset.state === state) return;
    button.textContent = state;
    button.dataset.state = state;
    button.title = liveStates[state];
  };
  const upToDate = () => (document.querySelector("[data-behind]") ? "Not the newest" : "Live");

  // refresh returns the state that it leaves the page in.
  async function refresh(signal) {
    const page = await load(location.href, { headers: { "Tollbar-Stamp": stamp }, signal });
    if (!page) return upToDate();
    stamp = "";
    if (!update(page)) return "Out of date";
    // A page is read before its stamp, so only a stamp that has come twice is sure to be covered.
    const latest = page.body.dataset.stamp;
    if (latest === document.body.dataset.stamp && !document.querySelector("[data-unstamped]")) stamp = latest;
    document.body.dataset.stamp = latest;
    return upToDate();
  }
  async function tick() {
    const stopped = round.signal;
    timer = setTimeout(() => button.dataset.state === "Offline" || say("Waiting"), lateAfter);
    const state = await refresh(AbortSignal.any([stopped, AbortSignal.timeout(giveUpAfter)])).catch(() => "Offline");
    if (stopped.aborted) return;
    clearTimeout(timer);
    say(state);
    timer = setTimeout(tick, refreshEvery);
  }
  // restart drops the refresh that is under way. It begins another, unless the page is paused or hidden.
  function restart(isPaused) {
    round.abort();
    round = new AbortController();
    clearTimeout(timer);
    say(isPaused ? "Paused" : "Waiting");
    if (!isPaused && !document.hidden) tick();
  }

  for (const part of all("[data-refresh], article")) sent.set(part, part.innerHTML);
  addEventListener("input", (e) => (e.target.dataset.edited = "true"));
  button.addEventListener("click", () => restart(button.dataset.state !== "Paused"));
  document.addEventListener("visibilitychange", () => restart(button.dataset.state === "Paused"));
  button.hidden = false;
  say(upToDate());
  timer = setTimeout(tick, refreshEvery);
}

async function fill(region) {
  const fallback = [...region.childNodes];
  region.textContent = "Working out what it would have changed…";
  const page = await load(region.dataset.load).catch(() => null);
  region.replaceChildren(...(page?.getElementById(region.id)?.childNodes ?? fallback));
}

// submitInPlace keeps the cursor and the undo history of a form's editors.
function submitInPlace(form) {
  form.addEventListener("keydown", (e) => {
    if (e.key === "Enter" && (e.ctrlKey || e.metaKey)) form.requestSubmit();
  });
  form.addEventListener("submit", async (e) => {
    e.preventDefault();
    const region = document.getElementById(form.dataset.inPlace);
    region.ariaBusy = "true";
    const page = await load(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)) }).catch(() => null);
    const answer = page?.getElementById(region.id) ?? page?.querySelector("main");
    region.replaceChildren(...(answer?.childNodes ?? ["The server did not answer."]));
    region.ariaBusy = "false";
  });
}

// draft is the playground's unsent text, which the browser keeps for one reader. Storage may be turned off, or full.
const draft = {
  read() {
    try {
      return JSON.parse(localStorage.getItem("draft"));
    } catch {
      return null;
    }
  },
  write(fields) {
    try {
      if (fields) localStorage.setItem("draft", JSON.stringify({ reader: document.body.dataset.reader, fields }));
      else localStorage.removeItem("draft");
    } catch {
      // The text is still on the page.
    }
  },
};

// guardDraft deletes the draft when its writer signs out, or someone else signs in.
function guardDraft() {
  const { reader } = document.body.dataset;
  if (reader && draft.read()?.reader !== reader) draft.write(null);
  document.querySelector("form.account")?.addEventListener("submit", () => draft.write(null));
}

function keepDraft(form) {
  const fields = all("textarea, input:not([type=hidden])", form);
  const kept = draft.read()?.fields ?? {};
  for (const field of fields) field.value = kept[field.name] ?? field.value;
  form.addEventListener("input", () => draft.write(Object.fromEntries(fields.map((f) => [f.name, f.value]))));
  form.querySelector("[data-discard]").addEventListener("click", () => draft.write(null));
}

// keepNotes carries the notes that are being typed over a sign-in or a refusal, within one tab and for one reader.
// Any other page ends them, so a note that was sent does not come back.
function keepNotes() {
  const { reader } = document.body.dataset;
  const store = (kept) => sessionStorage.setItem("notes", JSON.stringify(kept));
  const kept = JSON.parse(sessionStorage.getItem("notes"));
  if (document.querySelector("[data-interrupts]")) return store({ ...kept, isInterrupted: true });

  const notes = (kept?.isInterrupted && kept.reader === reader && kept.notes) || {};
  for (const field of all("[name=note]").filter((field) => notes[field.form.action])) {
    field.value = notes[field.form.action];
    field.dataset.edited = "true";
  }
  function save() {
    store({ reader, notes: Object.fromEntries(all("[name=note]").map((field) => [field.form.action, field.value])) });
  }
  save();
  addEventListener("input", save);
  document.querySelector("form.account")?.addEventListener("submit", () => store(null));
}

// numberLines gives an editor a number for each of its lines, as they come and go.
function numberLines(editor) {
  const numbers = editor.querySelector("ol");
  const field = editor.querySelector("textarea");
  function renumber() {
    field.rows = field.value.split("\n").length;
    while (numbers.children.length > field.rows) numbers.lastElementChild.remove();
    for (let n = numbers.children.length + 1; n <= field.rows; n++) {
      numbers.append(Object.assign(document.createElement("li"), { id: `${field.id}-${n}` }));
    }
  }
  renumber();
  field.addEventListener("input", renumber);
}

// goToLine follows a link to a line of an editor, and selects that line from the link's column on.
function goToLine(e) {
  const link = e.target.closest("a[data-line]");
  if (!link) return;
  e.preventDefault();
  const [name, line] = link.hash.slice(1).split("-");
  const field = document.getElementById(name);
  const lines = field.value.split("\n").slice(0, Number(line));
  const end = lines.join("\n").length;
  const selected = [...lines.at(-1)].slice((link.dataset.column ?? 1) - 1).join("");
  field.focus({ preventScroll: true });
  field.setSelectionRange(end - selected.length, end);
  document.getElementById(`${name}-${lines.length}`).scrollIntoView({ block: "center" });
}

addEventListener("click", goToLine);
addEventListener("DOMContentLoaded", () => {
  localize(document);
  guardDraft();
  // A page that a form led to takes its own address, so that a refresh or a reload does not send the form again.
  all("[data-address]").forEach((page) => history.replaceState(null, "", page.dataset.address));
  all("[data-draft]").forEach(keepDraft);
  all(".editor").forEach(numberLines);
  all("#theme").forEach(offerTheme);
  all("[type=datetime-local]").forEach(localizeField);
  all("#live").forEach(keepLive);
  all("[data-load]").forEach(fill);
  all("[data-in-place]").forEach(submitInPlace);
  try {
    keepNotes();
  } catch {
    // Storage may be turned off.
  }
});
