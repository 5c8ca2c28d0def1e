"use strict";
// Sends forms without leaving the page, so that a refusal loses nothing that was typed, and keeps running work fresh.
// The only HTML that it inserts is the server's.

const FROM_SCRIPT = { "Outgate-Script": "1" };
const POLL_MILLIS = 1000;
const root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") ?? "";

/**
 * Shows and enables each `data-if` part while its field has one of its values.
 * @param {HTMLFormElement} form
 */
function showWhatApplies(form) {
  for (const part of form.querySelectorAll("fieldset")) {
    if (part.dataset.if) {
      const value = new FormData(form).get(part.dataset.if);
      part.hidden = part.disabled = !part.dataset.is?.split(" ").includes(String(value));
    }
  }
}

/** @param {HTMLFormElement} form @param {HTMLElement | null} button */
async function send(form, button) {
  const own = form.nextElementSibling;
  const result = own?.matches(".result") ? own : document.getElementById("result");
  const fields = new FormData(form, button);
  const pairs = [...fields].map(([name, value]) => [name, String(value)]);
  const body = form.enctype === "multipart/form-data" ? fields : new URLSearchParams(pairs);
  const action = button?.getAttribute("formaction") ?? form.getAttribute("action") ?? "";
  form.ariaBusy = "true";
  try {
    const reply = await fetch(action, { method: "POST", body, headers: FROM_SCRIPT });
    const next = reply.headers.get("Location");
    if (next) {
      return next === location.pathname + location.search ? location.reload() : location.assign(next);
    }
    if (result) result.innerHTML = await reply.text();
  } catch {
    const note = Object.assign(document.createElement("p"), { className: "note bad", role: "alert" });
    note.textContent = "The server did not answer, so this may or may not have been done. Check before you repeat it.";
    result?.replaceChildren(note);
  }
  form.ariaBusy = null;
  result?.firstElementChild?.scrollIntoView({ block: "nearest" });
}

/** @param {HTMLInputElement} input */
async function suggest(input) {
  const typed = input.value;
  const query = new URLSearchParams({ text: typed.split("/").at(-1) ?? "" });
  input.dataset.kinds?.split(" ").forEach((kind) => query.append("kind[]", kind));
  const reply = await fetch(`/suggestions?${query}`, { headers: FROM_SCRIPT });
  const options = await reply.text();
  if (reply.ok && input.value === typed) {
    const list = input.list ?? document.body.appendChild(document.createElement("datalist"));
    list.id ||= `suggestions-${document.querySelectorAll("datalist").length}`;
    list.innerHTML = options;
    input.setAttribute("list", list.id);
  }
}

/** Replaces the `data-live` parts that have changed, for as long as the page says that something is running. */
async function poll() {
  if (!document.querySelector("[data-poll]")) return;
  try {
    const reply = document.hidden ? null : await fetch(location.href, { headers: FROM_SCRIPT });
    if (reply && reply.status !== 200 && reply.status < 500) return location.reload();
    const fresh = new DOMParser().parseFromString((await reply?.text()) ?? "", "text/html");
    for (const part of document.querySelectorAll("[data-live]")) {
      const next = fresh.getElementById(part.id);
      if (next && !next.isEqualNode(part)) {
        const controls = "a, button, [tabindex]";
        const focused = [...part.querySelectorAll(controls)].indexOf(document.activeElement ?? root);
        part.replaceWith(next);
        /** @type {HTMLElement | undefined} */ (next.querySelectorAll(controls)[focused])?.focus({ preventScroll: true });
      }
    }
  } catch {
    // The server may be restarting.
  }
  setTimeout(poll, POLL_MILLIS);
}

let rowNumber = 1_000_000;

/** @type {Record<string, (button: HTMLButtonElement) => void>} By the name of a button's `data-` attribute. */
const BUTTONS = {
  addRow(button) {
    const template = button.closest("fieldset")?.querySelector("template");
    template?.insertAdjacentHTML("beforebegin", template.innerHTML.replaceAll(".ROW.", `.${rowNumber++}.`));
    template?.previousElementSibling?.querySelector("input")?.focus();
  },
  removeRow(button) {
    /** @type {HTMLElement | null | undefined} */ (button.closest("fieldset")?.querySelector("[data-add-row]"))?.focus();
    button.parentElement?.remove();
  },
  fill(button) {
    for (const [name, value] of Object.entries(JSON.parse(button.dataset.fill ?? "{}"))) {
      const input = button.form?.elements.namedItem(name);
      if (input instanceof HTMLInputElement) input.value = value;
    }
  },
  menu(button) {
    button.ariaExpanded = String(button.ariaExpanded !== "true");
  },
  themeSwitch() {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.dataset.theme = (root.dataset.theme || system) === "dark" ? "light" : "dark";
    localStorage.setItem("theme", root.dataset.theme);
  },
};

document.addEventListener("click", ({ target }) => {
  const button = target instanceof Element ? target.closest("button") : null;
  if (button) Object.keys(button.dataset).forEach((name) => BUTTONS[name]?.(button));
});

document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (!(form instanceof HTMLFormElement) || form.method !== "post" || submitter?.matches("[data-download]")) return;
  event.preventDefault();
  if (!form.ariaBusy && (!form.dataset.confirm || confirm(form.dataset.confirm))) void send(form, submitter);
});

document.addEventListener("change", ({ target }) => {
  const form = target instanceof Element ? target.closest("form") : null;
  if (form) showWhatApplies(form);
});

for (const type of ["focusin", "input"]) {
  document.addEventListener(type, ({ target }) => {
    if (target instanceof HTMLInputElement && "kinds" in target.dataset) suggest(target).catch(() => {});
  });
}

// After the browser has put back what was typed, which it does on the way back too.
addEventListener("pageshow", () => {
  for (const form of document.forms) {
    form.ariaBusy = null;
    showWhatApplies(form);
  }
});

document.addEventListener("DOMContentLoaded", () => {
  [...document.forms].forEach(showWhatApplies);
  setTimeout(poll, POLL_MILLIS / 4);
});
