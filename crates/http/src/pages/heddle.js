// Keeps the page fresh by fetching it again and patching what changed. Every view works without this.
"use strict";

const REFRESH_MS = 2000;
const PATIENCE_MS = 15000;
const TYPING_MS = 200;
const FOLLOW_PX = 40;
const FROM_SCRIPT = { "X-Requested-With": "heddle" };
const WRITE_PASS = "heddle-write-pass";

const main = document.getElementById("main");
const notice = document.getElementById("status");
const pause = document.getElementById("pause");
const theme = document.getElementById("theme");

// A link to Hadoop's /ui2 is redirected here, and names its page in the fragment.
const [, page, id] = location.hash.match(/^#\/yarn-(app|apps|nodes|queues?)(?:\/(application_\d+_\d+))?\b/) ?? [];
if (page) location.replace(`/cluster/${id ? `app/${id}` : page.startsWith("queue") ? "scheduler" : page === "nodes" ? page : "apps"}`);

let paused = false;
let latest = 0;
let shownAt = new Date();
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

function markOld(why) {
  notice.textContent = why && `${why} These figures are from ${shownAt.toLocaleTimeString()}.`;
  main.classList.toggle("old", why !== "");
}

// A log follows its end for as long as the reader stays there.
function followingLog(change) {
  const { scrollHeight, scrollTop, clientHeight } = document.documentElement;
  const wasAtEnd = scrollHeight - scrollTop - clientHeight < FOLLOW_PX;
  change();
  if (wasAtEnd) showEndOfLog();
}

function showEndOfLog() {
  if (document.getElementById("log")) scrollTo(0, document.documentElement.scrollHeight);
}

async function refresh() {
  const own = ++latest;
  try {
    const reply = await fetch(location.href, { headers: FROM_SCRIPT, signal: AbortSignal.timeout(PATIENCE_MS) });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (own !== latest) return;
    followingLog(() => keepingFocus(() => patch(main, page.getElementById("main"))));
    patch(document.getElementById("reader"), page.getElementById("reader"));
    shownAt = new Date();
    markOld(paused ? "Paused." : "");
  } catch {
    markOld("Heddle does not answer.");
  }
}

async function keepFresh() {
  if (!getSelection().isCollapsed) markOld("Paused while text is selected.");
  else if (paused || document.hidden) markOld("Paused.");
  else if (!document.getElementById("sign-in")) await refresh();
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
  const pass = localStorage.getItem(WRITE_PASS);
  if (pass && document.getElementById("sign-out")) headers.Authorization = `Bearer ${pass}`;
  const reply = await fetch(url, { method: "PUT", headers, body: '{"state":"KILLED"}' });
  if (reply.status === 401) location.assign("/login");
  else if (!reply.ok) alert((await reply.json()).RemoteException.message);
  refresh();
}

async function signIn(form) {
  const headers = { Authorization: `Bearer ${form.elements[0].value.trim()}` };
  const reply = await fetch("/login", { method: "POST", headers }).catch(() => null);
  if (!reply?.ok) return void (form.querySelector("[role=alert]").textContent = "Heddle did not accept this token.");
  localStorage.setItem(WRITE_PASS, await reply.text());
  history.scrollRestoration = "manual";
  if (location.pathname === "/login") location.assign("/cluster");
  else location.reload();
}

document.addEventListener("click", ({ target }) => target.id === "sign-out" && localStorage.removeItem(WRITE_PASS));

main.addEventListener("click", (event) => {
  if (event.target.id === "kill") return kill(event.target.dataset);
  const link = event.target.closest("a[data-inline]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(link.href);
});

main.addEventListener("input", ({ target }) => {
  clearTimeout(typing);
  if (target.id === "search") typing = setTimeout(() => search(target.form), TYPING_MS);
});

main.addEventListener("submit", (event) => {
  event.preventDefault();
  (event.target.id === "sign-in" ? signIn : search)(event.target);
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
  if (paused) markOld("Paused.");
  else refresh();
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
main.querySelector(".chosen")?.scrollIntoView({ block: "center" });
// A reload would otherwise go back to where the page was.
if (document.getElementById("log")) history.scrollRestoration = "manual";
showEndOfLog();
