// A form over an entry. Whatever the person has not touched is saved exactly as it came, masks and unknown keys too.

import { parse, Refusal } from "./api.js";
import { h, sync } from "./dom.js";
import { button, causeOf, untilContact, warning } from "./widgets.js";

/** @import { Field } from "./fields.js" */
/** @import { Entry } from "./types.js" */
/** @typedef {(edited: Entry, overwrites: boolean) => unknown} Submit `overwrites` what the gateway reported as a conflict. */
/** @typedef {(draft: Entry) => Promise<string[]>} Review Gives warnings. */

const CONFLICT = 409;
const REVIEW_AFTER_MS = 250;

let lastId = 0;

/**
 * @param {Entry} entry
 * @param {string[]} path
 * @param {unknown} value `undefined` removes the key, and an object that this leaves empty.
 */
function put(entry, [key, ...rest], value) {
  const inner = rest.length === 0 ? value : put({ ...entry[key] }, rest, value);
  if (inner === undefined) delete entry[key];
  else entry[key] = inner;
  return Object.keys(entry).length === 0 ? undefined : entry;
}

/**
 * @param {Field} field
 * @param {Entry} entry
 */
function fieldOf(field, entry) {
  const path = [field.key].flat();
  /** @type {unknown} */
  const given = path.reduce((part, key) => (part && Object.hasOwn(part, key) ? part[key] : undefined), entry);
  const { element: input, extra, read } = field.kind(given);
  const id = `field-${++lastId}`;
  Object.assign(input, { id, placeholder: field.example ?? "", readOnly: Boolean(field.isFixed) });
  input.ariaRequired = field.isRequired ? "true" : null;
  input.setAttribute("aria-labelledby", `${id}-label`);
  if (field.hint) input.setAttribute("aria-describedby", `${id}-hint`);
  const element = h(
    "div",
    field.isHalf ? "field half" : "field",
    h("label", { id: `${id}-label`, for: id }, field.label),
    input,
    extra,
    field.hint && h("small", { id: `${id}-hint` }, field.hint),
  );

  const atFirst = JSON.stringify(read());
  const value = () => {
    const typed = read();
    return given !== undefined && JSON.stringify(typed) === atFirst ? given : typed;
  };
  return { field, path, given, input, element, value, appliedAtFirst: field.when?.(entry) ?? true };
}

/** @param {ReturnType<typeof fieldOf>} part */
function goTo({ input }) {
  input.closest("details")?.setAttribute("open", "");
  input.focus();
}

/**
 * @param {Field[]} fields
 * @param {Entry} entry
 * @param {string} verb
 * @param {Submit} submit
 * @param {Review} [review]
 */
export function form(fields, entry, verb, submit, review) {
  const parts = fields.map((field) => fieldOf(field, entry));
  const [fault, warnings] = [h("p", { class: "fault", role: "alert" }), h("div", { role: "status" })];
  const send = h("button", "button primary", verb);
  const overwrite = button("Overwrite it", () => save(true), "danger");
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let nextReview;
  let lastReview = Promise.resolve();

  /** @param {(part: (typeof parts)[number], failure: unknown) => void} onNonsense */
  function read(onNonsense) {
    const edited = parse(JSON.stringify(entry));
    for (const part of parts) {
      const applies = part.field.when?.(edited) ?? true;
      part.element.hidden = !applies;
      if (!applies && !part.appliedAtFirst) continue;
      try {
        const value = applies ? part.value() : undefined;
        if (value !== part.given) put(edited, part.path, value);
        if (value === undefined && applies && part.field.isRequired) throw new Error("this is required");
      } catch (failure) {
        onNonsense(part, failure);
      }
    }
    return edited;
  }
  const draft = () => read(() => {});

  /** Reviews take turns, so the last one is shown. What keeps one from being made is reported on saving. */
  function reviewDraft() {
    clearTimeout(nextReview);
    lastReview = lastReview.then(async () =>
      sync(warnings, (await review?.(draft()).catch(() => [])) ?? [], warning),
    );
    return lastReview;
  }

  function clearFault() {
    fault.textContent = "";
    overwrite.hidden = true;
  }

  /**
   * The gateway names a value by its key, and the person knows it by its label.
   * @param {unknown} failure
   */
  function showFault(failure) {
    const cause = causeOf(failure);
    /** @param {(typeof parts)[number]} part */
    const keyOf = (part) => `"${part.path.join(".")}"`;
    const named = parts.find((part) => !part.element.hidden && cause.includes(keyOf(part)));
    const isAboutKey = named && failure instanceof Refusal;
    fault.textContent = isAboutKey ? cause.replace(keyOf(named), () => `“${named.field.label}”`) : cause;
    if (isAboutKey) goTo(named);
    overwrite.hidden = !(failure instanceof Refusal && failure.status === CONFLICT);
    untilContact(failure, clearFault);
  }

  /** @param {boolean} overwrites */
  async function save(overwrites) {
    if (send.ariaBusy) return;
    send.ariaBusy = "true";
    clearFault();
    try {
      await reviewDraft();
      const edited = read((part, failure) => {
        goTo(part);
        throw new Error(`${part.field.label}: ${failure instanceof Error ? failure.message : failure}`);
      });
      await submit(edited, overwrites);
    } catch (failure) {
      showFault(failure);
    }
    send.ariaBusy = null;
  }

  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    save(false);
  }

  function oninput() {
    draft();
    clearFault();
    clearTimeout(nextReview);
    nextReview = setTimeout(reviewDraft, REVIEW_AFTER_MS);
  }

  /** @param {string} key */
  const inputOf = (key) =>
    /** @type {HTMLInputElement} */ (parts.find((part) => part.field.key === key)?.input);
  for (const { field, input, value } of parts) {
    if (field.onChange) input.addEventListener("change", () => field.onChange?.(value(), inputOf));
  }

  const sections = [...Map.groupBy(parts, (part) => part.field.section)].map(([title, members]) => {
    const grid = h(
      "div",
      "fields",
      members.map((part) => part.element),
    );
    const isInUse = members.some((part) => part.field.opens && part.given !== undefined);
    return title ? h("details", { open: isInUse }, h("summary", "", title), grid) : grid;
  });
  const footer = h("footer", "", warnings, fault, h("div", "actions", send, overwrite));
  const atFirst = JSON.stringify(draft());
  clearFault();
  reviewDraft();
  return {
    element: h("form", { onsubmit, oninput }, sections, footer),
    /** The entry as it stands, without what cannot be read yet. */
    draft,
    /** Whether there is typing to lose. */
    isChanged() {
      let hasNonsense = false;
      const edited = read((part) => {
        hasNonsense ||= Boolean(/** @type {HTMLInputElement} */ (part.input).value);
      });
      return hasNonsense || JSON.stringify(edited) !== atFirst;
    },
    focus: () => parts.find((part) => !part.field.isFixed && !part.element.hidden)?.input.focus(),
  };
}
