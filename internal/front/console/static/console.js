// Every page works without this. It adds live updates, local times and a choice of theme.
"use strict";

const root = document.documentElement;
const refreshEvery = 2000;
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
    tag.textContent = time.toLocaleString(undefined, { ...day, hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" });
    tag.title = tag.dateTime;
  }
}

// load returns another page, or null if the server says that nothing has changed.
async function load(address, options) {
  const response = await fetch(address, options);
  if (response.redirected) location.reload(); // the sign-in has ended
  if (response.status === 204) return null;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  localize(page);
  return page;
}

// replace keeps the keyboard's place, and marks the rows that are new.
function replace(region, fresh) {
  if (region.innerHTML.replaceAll(' data-new=""', "") === fresh.innerHTML) return;
  const focused = region.contains(document.activeElement) ? document.activeElement : null;
  for (const row of all("tr[id], li[id]", fresh)) row.toggleAttribute("data-new", !document.getElementById(row.id));
  region.replaceChildren(...fresh.childNodes);
  if (focused) all("a, button", region).find((e) => e.id === focused.id && e.href === focused.href)?.focus({ preventScroll: true });
}

// append never moves a request, or a tap could approve another than the one that was read.
function append(region, fresh) {
  const cards = all("article", fresh);
  for (const card of all("article", region)) {
    const isGone = !cards.some((other) => other.id === card.id);
    card.classList.toggle("gone", isGone);
    for (const control of all("button", card)) control.disabled = isGone;
  }
  for (const card of cards.filter((card) => !document.getElementById(card.id))) {
    region.querySelector(".empty")?.remove();
    region.append(card);
  }
}

function keepLive(button) {
  let isPaused = false;
  let stamp = "";
  const say = (state) => {
    button.textContent = state;
    button.dataset.state = state;
  };
  async function refresh() {
    const page = await load(location.href, { headers: { "Tollbar-Stamp": stamp } });
    if (!page || isPaused || !getSelection().isCollapsed) return;
    for (const region of all("[data-refresh]")) {
      (region.dataset.refresh === "append" ? append : replace)(region, page.getElementById(region.id) ?? fail());
    }
    // A page is read before its stamp, so only a stamp that has come twice is sure to be covered.
    const latest = page.body.dataset.stamp;
    stamp = latest === document.body.dataset.stamp && !document.querySelector("[data-unstamped]") ? latest : "";
    document.body.dataset.stamp = latest;
  }
  async function tick() {
    if (!isPaused && !document.hidden) {
      const state = await refresh().then(() => "Live", () => "Offline");
      if (!isPaused) say(state);
    }
    setTimeout(tick, refreshEvery);
  }
  button.hidden = false;
  button.addEventListener("click", () => {
    isPaused = !isPaused;
    say(isPaused ? "Paused" : "Live");
  });
  setTimeout(tick, refreshEvery);
}

function fail() {
  throw new Error("the server sent another page");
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

addEventListener("DOMContentLoaded", () => {
  localize(document);
  all("#theme").forEach(offerTheme);
  all("#live").forEach(keepLive);
  all("[data-load]").forEach(fill);
  all("[data-in-place]").forEach(submitInPlace);
});
