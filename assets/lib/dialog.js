// What opens over a tab: a panel at the side, an editor in such a panel, and a question.

import { h } from "./dom.js";
import { form } from "./form.js";
import { button } from "./widgets.js";

/** @import { Child } from "./dom.js" */
/** @import { Field } from "./fields.js" */
/** @import { Entry } from "./types.js" */

/**
 * @param {"panel" | "question"} look
 * @param {string} title
 * @param {Child[]} children
 */
export function openDialog(look, title, ...children) {
  const close = button("Close", () => dialog.close(), "quiet");
  /** @type {HTMLDialogElement} */
  const dialog = h(
    "dialog",
    { class: look, "aria-label": title, onclose: () => dialog.remove() },
    h("header", "", h("h2", "", title), close),
    h("div", "body", ...children),
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * Edits an entry. The panel stays, with what was typed, until `save` succeeds.
 * @param {{ title: string, verb?: string, fields: Field[], entry: Entry, save: (entry: Entry) => unknown }} task
 */
export function openEditor({ title, verb = "Save", fields, entry, save }) {
  const editor = form(fields, entry, verb, async (edited) => {
    await save(edited);
    dialog.close();
  });
  const dialog = openDialog("panel", title, editor.element);
  editor.focus();
}

/**
 * Asks before doing what is hard to take back.
 * @param {string} question
 * @param {string} consequence
 * @param {string} verb
 * @param {() => unknown} work
 */
export function confirmThen(question, consequence, verb, work) {
  const proceed = async () => {
    await work();
    dialog.close();
  };
  const actions = h("div", "actions", button(verb, proceed, "danger"));
  const dialog = openDialog("question", question, h("p", "", consequence), actions);
}
