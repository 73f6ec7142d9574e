// Keeps the console's pages up to date, and sends their forms. The server renders all the HTML.
// templates/layout.html lists the attributes that this script acts on.

/** How long after a request has moved on the page a click does not count, in milliseconds. */
const SETTLE_TIME = 600;
/** The pause before a stream that was refused is opened again, in milliseconds. */
const RETRY_TIME = 3000;
const TOAST_TIME = 4000;

/** The HTML that the server sent for each child of a region. @type {WeakMap<Element, string>} */
const sources = new WeakMap();
/** When each child of a region was last moved by a change around it. @type {WeakMap<Element, number>} */
const movedAt = new WeakMap();

/** @param {string} html */
function parse(html) {
  return new DOMParser().parseFromString(html, "text/html");
}

/** @param {boolean} offline */
function showOffline(offline) {
  document.getElementById("offline")?.toggleAttribute("hidden", !offline);
}

/** @type {number | undefined} */
let toastTimer;

/** @param {string} message */
function showToast(message) {
  const toast = document.getElementById("toast");
  toast?.replaceChildren(message);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast?.replaceChildren(), TOAST_TIME);
}

/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
  ["second", 1],
];
const relative = new Intl.RelativeTimeFormat("en");

/** Words each time relative to now. The server's HTML then need not change as time passes. */
function showTimes() {
  for (const element of document.querySelectorAll("time")) {
    const time = new Date(element.dateTime);
    const seconds = (time.getTime() - Date.now()) / 1000;
    const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? ["second", 1];
    const text = seconds > -60 && seconds < 1 ? "just now" : relative.format(Math.round(seconds / size), unit);
    if (element.textContent !== text) element.textContent = text;
    element.title ||= time.toLocaleString();
  }
}

/** Reports whether replacing an element would lose what the user is writing. @param {Element} element */
function isBeingEdited(element) {
  return [...element.querySelectorAll("textarea")].some(
    (area) => area === document.activeElement || area.value !== area.defaultValue,
  );
}

/** Replaces an element, and keeps its focus, its scroll position and what is open in it. @param {Element} old @param {Element} fresh */
function replace(old, fresh) {
  const focused = old.contains(document.activeElement) ? document.activeElement?.id : "";
  const opened = [old, ...old.querySelectorAll("details")].filter((part) => part.matches("details[id][open]"));
  const { scrollLeft } = old;
  old.replaceWith(fresh);
  fresh.scrollLeft = scrollLeft;
  for (const { id } of opened) document.getElementById(id)?.setAttribute("open", "");
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

/** Makes a region's children those of a fresh copy, and leaves alone those that have not changed. @param {Element} region @param {Element} fresh */
function syncRegion(region, fresh) {
  const wanted = new Set([...fresh.children].map((child) => child.id));
  const existing = new Map([...region.children].map((child) => [child.id, child]));
  for (const [id, child] of existing) if (!wanted.has(id)) child.remove();
  let next = region.firstElementChild;
  for (const child of [...fresh.children]) {
    const old = existing.get(child.id);
    sources.set(child, child.outerHTML);
    if (!old) {
      region.insertBefore(child, next);
      movedAt.set(child, performance.now());
      continue;
    }
    if (old !== next) region.insertBefore(old, next);
    next = old.nextElementSibling;
    if (sources.get(old) !== child.outerHTML && !isBeingEdited(old)) replace(old, child);
  }
}

/** Brings every region up to date from a fresh page. @param {Document} fresh @param {() => void} [alsoChange] */
function sync(fresh, alsoChange) {
  const cards = [...document.querySelectorAll(".card")];
  const tops = cards.map((card) => card.getBoundingClientRect().top);
  alsoChange?.();
  for (const region of document.querySelectorAll("[data-region]")) {
    const copy = fresh.getElementById(region.id);
    if (copy) syncRegion(region, copy);
  }
  cards.forEach((card, i) => {
    if (Math.abs(card.getBoundingClientRect().top - tops[i]) > 20) movedAt.set(card, performance.now());
  });
  showTimes();
}

/** Fetches a page. It returns null, and tells the user, if the server cannot be reached. @param {string} url */
async function fetchPage(url) {
  const response = await fetch(url).catch(() => null);
  if (response?.status === 401) location.reload(); // The same address then offers to sign in.
  const html = await response?.text().catch(() => undefined);
  showOffline(html === undefined);
  return html === undefined ? null : parse(html);
}

/** Fetches this page again for its regions, and returns it. */
async function refresh() {
  const fresh = await fetchPage(location.href);
  if (fresh?.getElementById("failure")) {
    showOffline(true);
    return null;
  }
  if (fresh) {
    document.title = fresh.title;
    sync(fresh);
  }
  return fresh;
}

/** Refreshes the page while it is visible, until the server no longer asks for that. @param {number} interval */
async function poll(interval) {
  const fresh = document.hidden ? null : await refresh();
  if (!fresh || fresh.querySelector("[data-poll]")) setTimeout(poll, interval, interval);
}

/** Follows a run, while the page is visible. A browser allows only a few connections to one server. @param {Element} list @param {URL} url */
function follow(list, url) {
  /** @type {EventSource | undefined} */
  let source;
  let ended = false;
  const connect = () => {
    source?.close();
    if (ended || document.hidden) return;
    const opened = new EventSource(url);
    source = opened;
    opened.onopen = () => showOffline(false);
    opened.onmessage = (event) => {
      /** @type {{closed: string, regions: string, ended: boolean}} */
      const update = JSON.parse(event.data);
      const page = document.documentElement;
      const wasAtEnd = page.scrollHeight - page.scrollTop - page.clientHeight < 80;
      sync(parse(update.regions), () => list.append(...parse(update.closed).body.children));
      if (wasAtEnd && !document.querySelector(".request")) page.scrollTop = page.scrollHeight;
      url.searchParams.set("after", event.lastEventId);
      ended = update.ended;
      if (ended) {
        opened.close();
        list.removeAttribute("data-stream");
      }
    };
    opened.onerror = () => {
      // A stream also ends in the normal course of things, so ask the server how it is.
      void fetchPage(new URL("../status", import.meta.url).href);
      if (opened.readyState === EventSource.CLOSED) setTimeout(() => source === opened && connect(), RETRY_TIME);
    };
  };
  document.addEventListener("visibilitychange", connect);
  connect();
}

/** Fills an element from another page, or with that page's error. @param {Element} element @param {string} url */
async function load(element, url) {
  const page = await fetchPage(url);
  const content = page?.getElementById(element.id) ?? page?.getElementById("failure");
  if (content) element.replaceWith(content);
  else setTimeout(load, RETRY_TIME, element, url);
}

/** @param {HTMLFormElement} form @param {string} message */
function showProblem(form, message) {
  form.querySelector(".problem")?.remove();
  if (!message) return;
  const problem = Object.assign(document.createElement("p"), { className: "problem text", role: "alert" });
  problem.append(message);
  form.append(problem);
}

/** Sends a form. If no answer comes, sending it again has the same ID, and so does not act twice. @param {HTMLFormElement} form @param {HTMLElement | null} button */
async function send(form, button) {
  const body = new URLSearchParams([...new FormData(form, button)].map(([name, value]) => [name, String(value)]));
  if (form.dataset.sent !== body.toString()) {
    form.dataset.sent = body.toString();
    form.dataset.id = [...crypto.getRandomValues(new Uint32Array(2))].map((n) => n.toString(36)).join("");
  }
  body.set("id", form.dataset.id ?? "");
  form.ariaBusy = "true";
  showToast("");
  try {
    const url = button?.getAttribute("formaction") ?? form.action;
    const response = await fetch(url, { method: "POST", body, headers: { Accept: "application/json" } });
    /** @type {{location?: string, message?: string}} */
    const reply = await response.json();
    if (response.status < 500) delete form.dataset.sent;
    showProblem(form, response.ok ? "" : (reply.message ?? ""));
    if (reply.location) {
      location.assign(reply.location);
    } else if (response.ok) {
      form.reset();
      showToast(reply.message ?? "");
      if (!document.querySelector("[data-stream]")) await refresh();
    }
  } catch {
    showProblem(form, "The server could not be reached. It is safe to try again.");
  } finally {
    form.ariaBusy = null;
  }
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || !form.matches("[data-action]")) return;
  event.preventDefault();
  // When somebody else answers a request, the next one may slide under the pointer.
  const card = form.closest(".card");
  if (card && performance.now() - (movedAt.get(card) ?? -Infinity) < SETTLE_TIME) {
    showProblem(form, "The page changed just now. Check this request, and press again.");
  } else if (!form.ariaBusy) {
    void send(form, event.submitter);
  }
});

// Ctrl-Enter sends a message or starts a run. It never answers an approval.
document.addEventListener("keydown", (event) => {
  const form = event.target instanceof HTMLTextAreaElement ? event.target.closest("form.composer, form.fields") : null;
  if (form && event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.querySelector("button")?.click();
});

for (const child of document.querySelectorAll("[data-region] > *")) sources.set(child, child.outerHTML);
for (const element of document.querySelectorAll("[data-poll]")) {
  const interval = Number(element.getAttribute("data-poll"));
  setTimeout(poll, interval, interval);
}
for (const list of document.querySelectorAll("[data-stream]")) {
  follow(list, new URL(list.getAttribute("data-stream") ?? "", location.href));
}
for (const element of document.querySelectorAll("[data-load]")) {
  void load(element, element.getAttribute("data-load") ?? "");
}
showTimes();
setInterval(showTimes, 5000);
