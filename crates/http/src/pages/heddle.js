// Keeps the page fresh by fetching it again and patching what changed. Every view works without this.
"use strict";

const REFRESH_MS = 2000;
const PATIENCE_MS = 15000;
const TYPING_MS = 200;

const main = document.getElementById("main");
const notice = document.getElementById("status");
const pause = document.getElementById("pause");
const theme = document.getElementById("theme");

let paused = false;
let latest = 0;
let typing;

// Changing nodes in place keeps the reader's focus, hover and scroll.
function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const had = [...old.childNodes];
  const wanted = [...fresh.childNodes];
  wanted.forEach((child, at) => (had[at] ? patch(had[at], child) : old.append(child)));
  had.slice(wanted.length).forEach((child) => child.remove());
}

// Rows move as applications come and go, and the focus goes with its row.
function keepingFocus(change) {
  const focused = document.activeElement;
  const [id, href] = [focused.id, focused.getAttribute("href")];
  change();
  if (focused.isConnected && (id ? focused.id === id : focused.getAttribute("href") === href)) return;
  const moved = id ? document.getElementById(id) : href && main.querySelector(`a[href="${CSS.escape(href)}"]`);
  moved?.focus({ preventScroll: true });
}

async function refresh() {
  const own = ++latest;
  try {
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (own !== latest) return;
    keepingFocus(() => patch(main, page.getElementById("main")));
    notice.textContent = "";
  } catch {
    notice.textContent = "Heddle does not answer. These figures are old.";
  }
}

async function keepFresh() {
  const isSelecting = !getSelection().isCollapsed;
  if (!paused && !document.hidden && !isSelecting) await refresh();
  setTimeout(keepFresh, REFRESH_MS);
}

function go(address) {
  history.replaceState(null, "", address);
  refresh();
}

function search(form) {
  const filled = [...new FormData(form)].filter(([, value]) => value !== "");
  go(`${form.getAttribute("action")}?${new URLSearchParams(filled)}`);
}

async function kill({ app, url }) {
  if (!confirm(`Kill ${app}?`)) return;
  const headers = { "Content-Type": "application/json" };
  const reply = await fetch(url, { method: "PUT", headers, body: '{"state":"KILLED"}' });
  if (!reply.ok) alert((await reply.json()).RemoteException.message);
  refresh();
}

main.addEventListener("click", (event) => {
  if (event.target.id === "kill") return kill(event.target.dataset);
  const link = event.target.closest("a[data-inline]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(link.href);
});

main.addEventListener("input", ({ target }) => {
  clearTimeout(typing);
  typing = setTimeout(() => search(target.form), TYPING_MS);
});

main.addEventListener("submit", (event) => {
  event.preventDefault();
  search(event.target);
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || target.matches("input")) return;
  if (key === "/") {
    document.getElementById("search")?.focus();
  } else if (!target.matches(".flip")) {
    return;
  } else if (key === "ArrowDown" || key === "ArrowUp") {
    const rows = [...main.querySelectorAll(".flip")];
    rows[rows.indexOf(target) + (key === "ArrowDown" ? 1 : -1)]?.focus();
  } else if (key === " " || key === (target.ariaExpanded === "true" ? "ArrowLeft" : "ArrowRight")) {
    target.click();
  } else {
    return;
  }
  event.preventDefault();
});

pause.addEventListener("click", () => {
  paused = !paused;
  pause.textContent = paused ? "Resume" : "Pause";
});

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

function showTheme() {
  const shade = localStorage.getItem("heddle-theme") ?? (systemIsDark.matches ? "dark" : "light");
  document.documentElement.dataset.theme = shade;
  theme.textContent = shade === "dark" ? "Light" : "Dark";
}

theme.addEventListener("click", () => {
  localStorage.setItem("heddle-theme", theme.textContent.toLowerCase());
  showTheme();
});
systemIsDark.addEventListener("change", showTheme);

pause.hidden = theme.hidden = false;
setTimeout(keepFresh, REFRESH_MS);
showTheme();
