// What opens over a tab: a panel at the side, an editor in such a panel, and a question.

import { h, nameOf } from "./dom.js";
import { form } from "./form.js";
import { button } from "./widgets.js";

/** @import { Child } from "./dom.js" */
/** @import { Field } from "./fields.js" */
/** @import { Review, Submit } from "./form.js" */
/** @import { Entry } from "./types.js" */

/**
 * Gives the focus back to the control that opened a dialog, which may have been drawn anew or have gone.
 * @param {Element | null} opener
 */
function returnFocus(opener) {
  const scope = [...document.querySelectorAll("dialog[open]")].at(-1) ?? document.querySelector("main");
  if (!opener || !scope || (opener.isConnected && opener !== document.body)) return;
  if (document.activeElement !== scope && scope.contains(document.activeElement)) return;
  const controls = [...scope.querySelectorAll("button")];
  (controls.find((control) => nameOf(control) === nameOf(opener)) ?? controls[0])?.focus();
}

/**
 * The person closes it by a `cancel` event, which a listener may prevent.
 * @param {"panel" | "question"} look
 * @param {string} title
 * @param {Child[]} children
 */
export function openDialog(look, title, ...children) {
  const opener = document.activeElement;
  const cancel = () => dialog.dispatchEvent(new Event("cancel", { cancelable: true })) && dialog.close();
  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (event.key !== "Escape") return;
    // Left to the browser, a second Escape would close it whatever the listener says.
    event.preventDefault();
    cancel();
  }
  function onclose() {
    dialog.remove();
    returnFocus(opener);
  }
  /** @type {HTMLDialogElement} */
  const dialog = h(
    "dialog",
    { class: look, "aria-label": title, onkeydown, onclose },
    h("header", "", h("h2", "", title), button("Close", cancel, "quiet")),
    h("div", "body", ...children),
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * A dialog's work may give a function, for what must wait until the dialog is out of the way.
 * @param {HTMLDialogElement} dialog
 * @param {unknown} next
 */
function finish(dialog, next) {
  dialog.close();
  if (typeof next === "function") next();
}

/**
 * Edits an entry. The panel stays, with what was typed, until `save` succeeds or the person discards that.
 * @param {{ title: string, verb?: string, fields: Field[], entry: Entry, save: Submit, review?: Review }} task
 */
export function openEditor({ title, verb = "Save", fields, entry, save, review }) {
  /** @type {Submit} */
  const submit = async (edited, overwrites) => {
    finish(dialog, await save(edited, overwrites));
  };
  const editor = form(fields, entry, verb, submit, review);
  const dialog = openDialog("panel", title, editor.element);
  /** @param {Event} event */
  const holdPage = (event) => editor.isChanged() && event.preventDefault();
  addEventListener("beforeunload", holdPage);
  dialog.addEventListener("close", () => removeEventListener("beforeunload", holdPage));
  dialog.addEventListener("cancel", (event) => {
    if (!editor.isChanged()) return;
    event.preventDefault();
    confirmThen("Discard what you typed?", "It has not been saved.", "Discard", () => dialog.close());
  });
  editor.focus();
}

/**
 * Asks before doing what is hard to take back.
 * @param {string} question
 * @param {string} consequence
 * @param {string} verb
 * @param {() => unknown} work
 */
export function confirmThen(question, consequence, verb, work, look = "danger") {
  /** @type {() => Promise<void>} */
  const proceed = async () => finish(dialog, await work());
  const actions = h("div", "actions", button(verb, proceed, look));
  const dialog = openDialog("question", question, h("p", "", consequence), actions);
}
