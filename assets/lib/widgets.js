// The small pieces that every tab is made of.

import { h } from "./dom.js";

/** @import { Child } from "./dom.js" */

/** @param {unknown} failure */
export function causeOf(failure) {
  const cause = failure instanceof Error ? failure.message : String(failure);
  return cause.charAt(0).toUpperCase() + cause.slice(1);
}

/**
 * Says something in passing. An error stays until it is dismissed or replaced.
 * @param {string} text
 */
export function toast(text, isError = false) {
  document.querySelector(".toast")?.remove();
  /** @type {HTMLElement} */
  const note = h(
    "div",
    { class: isError ? "toast bad" : "toast", role: isError ? "alert" : "status" },
    h("span", "", text),
    button("Dismiss", () => note.remove(), "quiet"),
  );
  // Whatever is outside an open dialog is inert.
  ([...document.querySelectorAll("dialog[open]")].at(-1) ?? document.body).append(note);
  if (!isError) setTimeout(() => note.remove(), 4000);
}

/**
 * A button that is busy until its work is done, and reports a failure.
 * @param {Record<string, unknown>} attributes
 * @param {() => unknown} work
 * @param {Child[]} children
 */
export function control(attributes, work, ...children) {
  const element = h("button", { type: "button", ...attributes }, ...children);
  element.addEventListener("click", async (event) => {
    // The second half of a double click would hit whatever has moved under the pointer, such as the next approval.
    if (element.ariaBusy || (event.detail > 1 && element.matches(".button"))) return;
    element.ariaBusy = "true";
    try {
      await work();
    } catch (failure) {
      toast(causeOf(failure), true);
    }
    element.ariaBusy = null;
  });
  return element;
}

/**
 * @param {string} text
 * @param {() => unknown} work
 * @param {string} [look] `primary`, `danger` or `quiet`.
 * @param {string} [subject] Tells it from its like for a screen reader.
 */
export function button(text, work, look = "", subject = "") {
  return control(
    { class: `button ${look}`, "aria-label": subject ? `${text} ${subject}` : null },
    work,
    text,
  );
}

/**
 * A switch. It moves when the gateway says so, not when it is clicked.
 * @param {string} label
 * @param {boolean | "mixed"} isOn
 * @param {(isOn: boolean) => unknown} set
 */
export function toggle(label, isOn, set, look = "") {
  const role = isOn === "mixed" ? "checkbox" : "switch";
  const attributes = { class: `switch ${look}`, role, "aria-checked": isOn, "aria-label": label };
  return control(attributes, () => set(isOn !== true));
}

/**
 * A choice of one among few.
 * @param {string} label
 * @param {string[]} options
 * @param {string | undefined} chosen
 * @param {(option: string) => unknown} choose
 */
export function segments(label, options, chosen, choose) {
  /** @param {string} option */
  const segment = (option) =>
    control({ class: option, "aria-pressed": option === chosen }, () => choose(option), option);
  return h("div", { class: "segments", role: "group", "aria-label": label }, options.map(segment));
}

/** @type {Record<string, string>} */
const TONES = {
  allow: "good",
  ok: "good",
  approved: "good",
  ask: "warn",
  held: "warn",
  changed: "warn",
  deny: "bad",
  denied: "bad",
  failed: "bad",
  connect_failed: "bad",
};

/**
 * A word that classifies, coloured by what it means.
 * @param {string} word
 * @param {string} [title]
 */
export function tag(word, title) {
  return h("span", { class: `tag ${Object.hasOwn(TONES, word) ? TONES[word] : ""}`, title }, word);
}

/**
 * What stands in for a list that has nothing in it.
 * @param {string} title
 * @param {string} advice
 * @param {Child[]} actions
 */
export function empty(title, advice, ...actions) {
  return h("div", "empty", h("h2", "", title), h("p", "", advice), h("div", "actions", ...actions));
}

/**
 * The top of a tab.
 * @param {string} title
 * @param {string} purpose
 * @param {Child[]} actions
 */
export function heading(title, purpose, ...actions) {
  const words = h("div", "", h("h1", "", title), h("p", "muted", purpose));
  return h("header", "heading", words, h("div", "actions", ...actions));
}

/**
 * Labelled values, without those that are absent.
 * @param {Record<string, import("./dom.js").Leaf>} values
 */
export function facts(values) {
  const given = Object.entries(values).filter(([, value]) => value);
  return h(
    "dl",
    "facts",
    given.flatMap(([label, value]) => [h("dt", "", label), h("dd", "", value)]),
  );
}

/**
 * `1 tool`, `1,200 tools`
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/**
 * The test that a text in lower case has every word of `query`.
 * @param {string} query
 */
export function searchFor(query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  return (/** @type {string} */ text) => words.every((word) => text.includes(word));
}
