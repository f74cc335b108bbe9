// A form over an entry. Whatever the person has not touched is saved exactly as it came, masks and unknown keys too.

import { parse } from "./api.js";
import { h } from "./dom.js";
import { causeOf } from "./widgets.js";

/** @import { Field } from "./fields.js" */
/** @import { Entry } from "./types.js" */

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
  const { element: input, read } = field.kind(given);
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
    field.hint && h("small", { id: `${id}-hint` }, field.hint),
  );

  const atFirst = JSON.stringify(read());
  const value = () => {
    const typed = read();
    return given !== undefined && JSON.stringify(typed) === atFirst ? given : typed;
  };
  return { field, path, input, element, value };
}

/**
 * @param {Field[]} fields
 * @param {Entry} entry
 * @param {string} verb
 * @param {(edited: Entry) => unknown} submit
 */
export function form(fields, entry, verb, submit) {
  const parts = fields.map((field) => fieldOf(field, entry));
  const fault = h("p", { class: "fault", role: "alert" });
  const send = h("button", "button primary", verb);

  /** @param {(part: (typeof parts)[number], failure: unknown) => void} onNonsense */
  function read(onNonsense) {
    const edited = parse(JSON.stringify(entry));
    for (const part of parts) {
      const { when, isRequired } = part.field;
      part.element.hidden = when ? !when(edited) : false;
      try {
        const value = part.element.hidden ? undefined : part.value();
        if (value === undefined && isRequired && !part.element.hidden) throw new Error("this is required");
        put(edited, part.path, value);
      } catch (failure) {
        onNonsense(part, failure);
      }
    }
    return edited;
  }

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (send.ariaBusy) return;
    send.ariaBusy = "true";
    fault.textContent = "";
    try {
      await submit(
        read(({ field, input }, failure) => {
          input.closest("details")?.setAttribute("open", "");
          input.focus();
          throw new Error(`${field.label}: ${failure instanceof Error ? failure.message : failure}`);
        }),
      );
    } catch (failure) {
      fault.textContent = causeOf(failure);
    }
    send.ariaBusy = null;
  }

  const sections = [...Map.groupBy(parts, (part) => part.field.section)].map(([title, members]) => {
    const grid = h(
      "div",
      "fields",
      members.map((part) => part.element),
    );
    return title ? h("details", "", h("summary", "", title), grid) : grid;
  });
  const draft = () => read(() => {});
  draft();
  return {
    element: h("form", { onsubmit, oninput: draft }, sections, h("footer", "", fault, send)),
    /** The entry as it stands, without what cannot be read yet. */
    draft,
    focus: () => parts.find((part) => !part.field.isFixed && !part.element.hidden)?.input.focus(),
  };
}
