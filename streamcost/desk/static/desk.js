// The desk's keys, its verdict form, and the pulse by which a page learns of trouble.
// Values reach the page only through textContent, so that an event's text stays text.

const PULSE_MS = 5_000, TOAST_MS = 8_000, PATIENCE_MS = 40_000;
const TYPED_INTO = "input:not([type=checkbox]), select";
const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const form = one("#verdict");

function show(element, text) {
  element.textContent = text ?? "";
  element.hidden = !text;
}

// The tab's own storage, which outlasts a page. Undefined removes the entry.
const recall = (name) => JSON.parse(sessionStorage.getItem(name));
function remember(name, value) {
  if (value === undefined) sessionStorage.removeItem(name);
  else sessionStorage.setItem(name, JSON.stringify(value));
}

async function call(method, path, body) {
  let response, answer;
  try {
    response = await fetch(path, { method, body: JSON.stringify(body), signal: AbortSignal.timeout(PATIENCE_MS) });
    answer = await response.json();
  } catch {
    throw new Error("The desk does not answer");
  }
  if (response.status === 401) throw new Error("Your sign-in has ended; reload the page");
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

// Verdicts

let isSending = false;

async function send(method, body, failure, then) {
  if (isSending) return;
  isSending = true;
  form?.setAttribute("aria-busy", "true");
  try {
    await call(method, "verdicts", { overrule: form?.hasAttribute("data-overrules") ?? false, ...body });
    location.assign(then()); // It stays busy, so that a second key cannot hit the same case.
  } catch (error) {
    show(one("#failure") ?? one("#trouble"), failure(error.message));
    form?.removeAttribute("aria-busy");
    isSending = false;
  }
}

const ticked = (name) => all(`[name=${name}]:checked`).map((box) => box.value);
const id = form && JSON.parse(form.dataset.id), draftName = `draft ${id}`;

function give(label, caption) {
  const { next, back } = form.dataset;
  const ids = [id, ...ticked("also").map((text) => JSON.parse(text))], note = form.elements.note.value;
  const typed = all("[name=outcome]").filter((input) => input.value);
  const outcome = Object.fromEntries(typed.map((input) => [input.dataset.field, input.valueAsNumber]));
  const failure = (cause) => `Not stored: ${cause}. What you typed is kept.`;
  send("POST", { ids, label, note, outcome }, failure, () => {
    const text = `${id}${ids.length > 1 ? ` and ${ids.length - 1} more` : ""}: ${caption}`;
    remember("last", { ids, back, text, draft: recall(draftName), isNew: true });
    remember(draftName, undefined);
    return next;
  });
}

function takeBack({ ids, back, draft }, overrule) {
  send("DELETE", { ids, overrule }, (cause) => `Not taken back: ${cause}.`, () => {
    remember("last", undefined);
    if (draft) remember(`draft ${ids[0]}`, { ...draft, also: [] });
    return back;
  });
}

function saveDraft() {
  const also = ticked("also"), tags = one("[name=tag]") ? ticked("tag") : undefined;
  remember(draftName, { note: form.elements.note.value, also, tags });
  showCovered();
}

// The open cases of the closest key that are not covered yet. A key such as a card's bank links strangers.
function nextToCover() {
  const left = all("[name=also]:not(:checked)");
  return left.filter((box) => box.dataset.same === left[0].dataset.same);
}

function showCovered() {
  const count = ticked("also").length, next = nextToCover();
  one("#covered").value = count ? `Covers ${count + 1} cases` : "";
  if (!one("[name=also]")) return;
  one("#cover").hidden = false;
  one("#cover span").textContent = next.length ? `Cover ${next.length} with the same ${next[0].dataset.same}` : "Cover none";
}

function setUpForm() {
  const draft = recall(draftName);
  if (draft) {
    form.elements.note.value = draft.note;
    for (const box of all("[name=also]")) box.checked = draft.also.includes(box.value);
    if (draft.tags) for (const box of all("[name=tag]")) box.checked = draft.tags.includes(box.value);
  }
  showCovered();
  addEventListener("input", ({ target }) => target.form === form && saveDraft());
  form.addEventListener("submit", (event) => event.preventDefault());
  for (const button of all("[data-label]")) {
    button.onclick = () => give(JSON.parse(button.dataset.label), button.dataset.caption);
  }
  one("#save-tags")?.addEventListener("click", () => give(ticked("tag"), ticked("tag").join(", ") || "no tags"));
  one("#other-class")?.addEventListener("keydown", ({ key, target }) => {
    if (key === "Enter" && target.value.trim()) give(target.value.trim(), target.value.trim());
  });
  one("#cover")?.addEventListener("click", () => {
    const next = nextToCover();
    for (const box of next.length ? next : all("[name=also]")) box.checked = next.length > 0;
    saveDraft();
  });
  one("#take-back")?.addEventListener("click", () => takeBack({ ids: [id], back: form.dataset.back }, true));
}

function setUpToast() {
  const last = recall("last"), toast = one("#toast");
  if (!last) return;
  one("#undo").onclick = () => takeBack(last, false);
  if (last.isNew) {
    remember("last", { ...last, isNew: false });
    toast.firstElementChild.textContent = last.text;
    toast.hidden = false;
    setTimeout(() => (toast.hidden = true), TOAST_MS);
  }
}

// Keys

function moveInList(step) {
  const rows = all("[data-row]");
  rows[Math.max(0, Math.min(rows.length - 1, rows.indexOf(document.activeElement) + step))]?.focus();
}

function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || one("dialog[open]")) return;
  if (target.matches(TYPED_INTO)) {
    if (key === "Escape" || (key === "Enter" && (target.form === form || !target.form))) {
      event.preventDefault();
      target.blur();
    }
  } else if (key === "j" || key === "k") {
    moveInList(key === "j" ? 1 : -1);
  } else if (!event.repeat && !(key === "Enter" && target.matches("a, button"))) {
    // A key that is held down must not decide one case after another.
    const control = all("[data-key]").find((each) => each.dataset.key.toLowerCase() === key.toLowerCase());
    if (!control) return;
    event.preventDefault();
    if (control.matches(TYPED_INTO)) control.focus();
    else control.click();
  }
}

// The pulse

async function pulse(query = {}) {
  try {
    const news = await call("POST", `pulse?${new URLSearchParams(form ? { id, ...query } : query)}`);
    const empty = one("[data-stage]");
    one("#open-count").textContent = news.open.toLocaleString("en");
    const consequence = "No verdict can be stored, and no new case arrives, until it is back.";
    show(one("#trouble"), news.obstacle && `${news.obstacle}. ${consequence}`);
    if (form) {
      show(one("#holder"), news.holder && `${news.holder} has this case open.`);
      one("#closed").hidden = isSending || form.dataset.state !== "open" || news.state === "open";
    } else if (empty && (news.open || news.stage !== empty.dataset.stage) && !document.activeElement.matches("input")) {
      location.replace("./");
    }
  } catch (error) {
    show(one("#trouble"), `${error.message}. What you typed is kept.`);
  }
}

function keepPulsing() {
  setTimeout(() => pulse().then(keepPulsing), PULSE_MS);
}

addEventListener("keydown", onKey);
addEventListener("pageshow", (event) => event.persisted && location.reload());
one("#show-keys").onclick = () => one("#keys").showModal();
one("#reviewer")?.addEventListener("change", ({ target }) => {
  document.cookie = `streamcost_reviewer=${encodeURIComponent(target.value.trim())}; Max-Age=31536000; SameSite=Lax`;
  pulse({ was: target.defaultValue }); // Or the old name would go on holding the case.
  target.defaultValue = target.value.trim();
});
for (const row of all(".queue tbody tr")) {
  row.onclick = ({ target }) => target.matches("a") || !getSelection().isCollapsed || row.querySelector("a").click();
}
if (form?.elements.note) setUpForm();
setUpToast();
keepPulsing();
