// The server renders each screen, and answers only once it has changed. This puts that in place, and posts the forms.

/**
 * @typedef {{ generation: number, error?: string, html: string, screen: string, project: string,
 *   is_live: boolean, counts: Record<string, number> }} Reply
 * @typedef {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Field
 */

const PACE_MS = 80;
const RETRY_MS = 1000;
const TOAST_MS = 6000;

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {number} ms */
const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

const main = byId("main");
let following = new AbortController();

// ---- The place is the address's fragment, so that reloading and going back keep it.

function place() {
  const [screen, query] = location.hash.slice(1).split("?");
  return { screen: screen || "runs", values: new URLSearchParams(query) };
}

/** @param {string} name @param {string} value */
function setInPlace(name, value) {
  const { screen, values } = place();
  values.set(name, value);
  history.replaceState(null, "", `#${screen}?${values}`);
}

/** @param {string} path @param {object} body @param {AbortSignal} [signal] */
function post(path, body, signal) {
  return fetch(path, { method: "POST", body: JSON.stringify(body), signal });
}

/** @param {string} words */
function sayTrouble(words) {
  byId("trouble").textContent = words;
  byId("trouble").hidden = !words;
}

/** Shows the place, and each change of it, until it is called again. */
async function follow() {
  following.abort();
  following = new AbortController();
  const { signal } = following;
  /** @type {Reply | undefined} */
  let last;
  while (!signal.aborted) {
    const { screen, values } = place();
    const diff = document.getElementById("diff")?.dataset.key;
    const wanted = { ...Object.fromEntries(values), screen, diff, after: last?.generation, is_live: last?.is_live };
    try {
      const answer = await post("screen", wanted, signal);
      if (answer.status === 403) {
        return sayTrouble("ctx ui has been started anew. Open the address that it has printed; this tab then follows.");
      }
      last = answer.ok ? await answer.json() : undefined;
      if (!last) return sayTrouble(`This address cannot be shown: ${await answer.text()}`);
      show(last);
      await sleep(PACE_MS);
      // A browser allows only six connections to a server, so a hidden tab keeps none.
      if (document.hidden) return;
    } catch {
      if (signal.aborted) return;
      sayTrouble("ctx ui does not answer. Trying to reconnect…");
      last = undefined;
      await sleep(RETRY_MS);
    }
  }
}

// ---- Putting a screen in place

let shownHtml = "";
let shownPlace = "";

/** @param {Reply} reply */
function show(reply) {
  sayTrouble(reply.error ?? "");
  if (reply.error) return;
  const due = Object.values(reply.counts).reduce((sum, count) => sum + count);
  document.title = `${due ? `(${due}) ` : ""}${reply.project} · ctx`;
  byId("project").textContent = reply.project;
  for (const [screen, count] of Object.entries(reply.counts)) byId(`count-${screen}`).textContent = `${count || ""}`;
  for (const link of document.querySelectorAll("header nav a")) {
    link.ariaCurrent = link.getAttribute("href") === `#${reply.screen}` ? "page" : null;
  }
  if (reply.html !== shownHtml) {
    const fresh = document.createElement("template");
    fresh.innerHTML = shownHtml = reply.html;
    morphChildren(main, fresh.content);
    restoreDrafts();
  }
  // Otherwise another task could take its place under the reader's eyes.
  const task = main.querySelector("[data-shown]")?.getAttribute("data-shown");
  if (task) setInPlace("task", task);
  const now = `${reply.screen} ${task}`;
  if (now !== shownPlace) scrollTo(0, shownPlace ? 0 : Number(sessionStorage.getItem("scroll")));
  if (now !== shownPlace && shownPlace) main.querySelector(".list > [aria-current]")?.scrollIntoView({ block: "nearest" });
  shownPlace = now;
}

/** Changes only what differs, so that focus, selection and scrolling stay. @param {Element} old @param {ParentNode} fresh */
function morphChildren(old, fresh) {
  /** @param {Node} node */
  const idOf = (node) => (node instanceof Element && node.getAttribute("id")) || "";
  const named = new Map([...old.children].map((child) => [idOf(child), child]));
  const wantedIds = new Set([...fresh.children].map(idOf));
  for (const [id, child] of named) if (id && !wantedIds.has(id)) child.remove();
  let next = old.firstChild;
  for (const wanted of [...fresh.childNodes]) {
    const match = idOf(wanted) ? named.get(idOf(wanted)) : next;
    if (!match || match.nodeName !== wanted.nodeName || idOf(match) !== idOf(wanted)) {
      old.insertBefore(wanted, next);
      continue;
    }
    // Moving an element would take the focus from it, so what stands in its way goes.
    while (next && next !== match && next.compareDocumentPosition(match) & Node.DOCUMENT_POSITION_FOLLOWING) {
      const passed = next;
      next = next.nextSibling;
      passed.remove();
    }
    if (next === match) next = next.nextSibling;
    else old.insertBefore(match, next);
    morph(match, wanted);
  }
  while (next) {
    const left = next;
    next = next.nextSibling;
    left.remove();
  }
}

/** @param {ChildNode} old @param {ChildNode} fresh */
function morph(old, fresh) {
  if (!(old instanceof HTMLElement && fresh instanceof HTMLElement)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (fresh.dataset.key && old.dataset.key === fresh.dataset.key) return;
  if (fresh.dataset.key || fresh instanceof HTMLTemplateElement) return old.replaceWith(fresh);
  if (old.matches("form.dirty, form[aria-busy], #search:focus") || old.isEqualNode(fresh)) return;
  for (const name of old.getAttributeNames()) if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  morphChildren(old, fresh);
  if (old instanceof HTMLInputElement && old.type === "search") old.value = old.defaultValue;
}

// ---- Forms. What is typed into one outlives a change of screen and a reload.

/** @param {HTMLFormElement} form */
const fieldsOf = (form) => /** @type {Field[]} */ ([...form.querySelectorAll("[name]")]);
/** A form's `id` property is its field of that name. @param {HTMLFormElement} form */
const draftKey = (form) => `draft ${form.getAttribute("id")}`;
/** @param {HTMLFormElement} form */
const valuesOf = (form) => /** @type {Record<string, string>} */ (Object.fromEntries(new FormData(form)));

/** @param {Field} field */
function isChanged(field) {
  if (field instanceof HTMLSelectElement) return !field.selectedOptions[0]?.defaultSelected;
  return field.type === "hidden" || field.value !== field.defaultValue;
}

/** With its hidden fields, which say what version of a task it was typed for. @param {HTMLFormElement} form */
function saveDraft(form) {
  form.classList.add("dirty");
  sessionStorage.setItem(draftKey(form), JSON.stringify(valuesOf(form)));
}

function restoreDrafts() {
  const task = main.querySelector("[data-shown]")?.getAttribute("data-shown");
  for (const key of Object.keys(sessionStorage).filter((key) => key.startsWith(`draft line ${task} `))) {
    const at = key.slice(`draft line ${task} `.length);
    const line = [...main.querySelectorAll(".line:not(.del)")].findLast((line) => placeOf(line) === at);
    if (line) openComment(line);
  }
  for (const form of main.querySelectorAll("form")) {
    const draft = sessionStorage.getItem(draftKey(form));
    if (!draft || form.classList.contains("dirty")) continue;
    const values = JSON.parse(draft);
    for (const field of fieldsOf(form)) field.value = values[field.name] ?? field.value;
    form.classList.add("dirty");
    form.closest("details")?.setAttribute("open", "");
  }
}

/** `FILE:LINE` in the new file. For a removed line, that is where it was. @param {Element} line */
function placeOf(line) {
  const file = /** @type {HTMLElement} */ (line.closest(".file"));
  return `${file.dataset.path}:${line.getAttribute("data-line")}`;
}

/** @param {Element} line */
function openComment(line) {
  const id = `line ${main.querySelector("[data-shown]")?.getAttribute("data-shown")} ${placeOf(line)}`;
  const known = document.getElementById(id);
  if (known) return known;
  const template = /** @type {HTMLTemplateElement} */ (byId("comment"));
  const form = /** @type {HTMLFormElement} */ (template.content.firstElementChild?.cloneNode(true));
  form.setAttribute("id", id);
  form.querySelector("[name=at]")?.setAttribute("value", placeOf(line));
  (line.closest(".pair") ?? line).after(form);
  return form;
}

let toastTimer = 0;

/** What did not work stays until it is dismissed. @param {string} words @param {"running" | "done" | "failed"} tone */
function toast(words, tone) {
  const box = byId("toast");
  box.className = tone;
  box.hidden = !words;
  /** @type {Element} */ (box.firstElementChild).textContent = words;
  clearTimeout(toastTimer);
  if (tone === "done" && words.split("\n").length < 3) toastTimer = setTimeout(() => (box.hidden = true), TOAST_MS);
}

/** @param {HTMLFormElement} form @param {HTMLElement | null} button */
async function send(form, button) {
  const values = valuesOf(form);
  if (form.hasAttribute("data-changes-only")) {
    for (const field of fieldsOf(form)) if (!isChanged(field)) delete values[field.name];
  }
  const action = button?.dataset.action ?? form.dataset.action ?? form.querySelector("button")?.dataset.action;
  const from = location.hash;
  form.ariaBusy = "true";
  toast("Working…", "running");
  let result = { ok: false, text: "ctx ui did not answer, so this may or may not have been done." };
  try {
    const answer = await post("action", { ...values, action });
    result = answer.ok ? await answer.json() : { ok: false, text: await answer.text() };
  } catch {
    // The form keeps what was typed.
  }
  form.ariaBusy = null;
  toast(result.text, result.ok ? "done" : "failed");
  if (result.ok) {
    sessionStorage.removeItem(draftKey(form));
    form.reset();
    if (form.dataset.then && location.hash === from) {
      history.pushState(null, "", `${form.dataset.then}?layout=${place().values.get("layout") ?? "unified"}`);
    }
  }
  refresh();
}

function refresh() {
  shownHtml = "";
  follow();
}

/** @param {number} step */
function moveInList(step) {
  const links = /** @type {HTMLAnchorElement[]} */ ([...main.querySelectorAll("a[data-task]")]);
  const link = links[links.findIndex((link) => link.ariaCurrent) + step];
  link?.focus();
  link?.click();
}

// ---- Events

main.addEventListener("submit", (event) => {
  event.preventDefault();
  const form = /** @type {HTMLFormElement} */ (event.target);
  if (!form.ariaBusy) send(form, event.submitter);
});

main.addEventListener("reset", (event) => {
  const form = /** @type {HTMLFormElement} */ (event.target);
  sessionStorage.removeItem(draftKey(form));
  form.classList.remove("dirty");
  if (form.matches(".comment")) form.remove();
  else form.closest("details")?.removeAttribute("open");
  refresh();
});

main.addEventListener("input", (event) => {
  const field = /** @type {Field} */ (event.target);
  if (field.form && field.type !== "checkbox") saveDraft(field.form);
  if (field.type === "search") {
    setInPlace("q", field.value);
    follow();
  }
});

main.addEventListener("click", (event) => {
  const target = /** @type {Element} */ (event.target);
  const line = target.closest(".line i:not(:empty)")?.parentElement;
  if (line) openComment(line).querySelector("textarea")?.focus();
  const link = target.closest("a[data-keep-query]");
  const words = place().values.get("q");
  if (link && words) {
    event.preventDefault();
    location.hash = `${link.getAttribute("href")}&${new URLSearchParams({ q: words })}`;
  }
});

byId("toast").querySelector("button")?.addEventListener("click", () => toast("", "done"));

addEventListener("keydown", (event) => {
  const field = /** @type {Field | null} */ (/** @type {Element} */ (event.target).closest("input, textarea, select"));
  const isCommand = event.ctrlKey || event.metaKey;
  if (event.key === "Escape") {
    field?.blur();
    toast("", "done");
  } else if (field && isCommand && event.key === "Enter") {
    field.form?.requestSubmit();
  } else if (!field && !isCommand && !event.altKey) {
    const link = [...document.querySelectorAll("header nav a")].find((link) => link.getAttribute("data-key") === event.key);
    if (link instanceof HTMLElement) link.click();
    else if (event.key === "j" || event.key === "k") moveInList(event.key === "j" ? 1 : -1);
    else if (event.key === "/") document.getElementById("search")?.focus();
    else return;
    event.preventDefault();
  }
});

addEventListener("hashchange", follow);
addEventListener("pagehide", () => sessionStorage.setItem("scroll", `${scrollY}`));
document.addEventListener("visibilitychange", () => document.hidden || follow());

// Each start of the server has a new token. The tab that is opened with it tells those from before.
const tabs = new BroadcastChannel("ctx");
tabs.addEventListener("message", ({ data }) => {
  if (data === location.pathname || !/^\/\w+\/$/.test(data)) return;
  history.replaceState(null, "", data + location.hash);
  follow();
});
tabs.postMessage(location.pathname);

history.scrollRestoration = "manual";
follow();
