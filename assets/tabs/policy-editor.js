// Writing and editing a rule or a hook.

import { act, report } from "../lib/api.js";
import { openEditor } from "../lib/dialog.js";
import * as kinds from "../lib/fields.js";
import { conditions } from "./policy-conditions.js";

/** @import { Field } from "../lib/fields.js" */
/** @import { Entry } from "../lib/types.js" */

const FIRST_SCRIPT = `#!/bin/sh
# The call comes as JSON on stdin. Exit code 2 refuses it, with stderr as the reason.
exit 0
`;

/**
 * One word for what an entry does.
 * @param {Entry} entry
 */
export function verdictOf(entry) {
  return entry.type === "rule" ? String(entry.decision ?? "redact") : "hook";
}

/** @param {Entry} entry */
const isBefore = (entry) => entry.event === "PreToolUse";
/** @param {Entry} entry */
const isHttp = (entry) => entry.type === "http";
/** @param {Entry} entry */
const isCommand = (entry) => !isHttp(entry);

/** @type {[string, string][]} */
const MOMENTS = [
  ["PreToolUse", "Before the call"],
  ["PostToolUse", "After the call"],
];

/** @type {Field} */
const MATCHER = {
  key: "matcher",
  label: "Tools",
  kind: kinds.name,
  example: "fs_write_file|fs_edit_file",
  hint: "A regex for a whole name. Leave it empty for every tool.",
};

/** @type {Field[]} */
const RULE = [
  { key: "event", label: "Moment", kind: kinds.choice(MOMENTS), isHalf: true },
  MATCHER,
  {
    key: "when",
    label: "Conditions",
    kind: conditions,
    hint: "All must hold. An argument is a JSON pointer such as /path, or * for any string.",
    when: isBefore,
  },
  {
    key: "decision",
    label: "Decision",
    kind: kinds.choice([
      ["ask", "Ask a person"],
      ["deny", "Deny"],
      ["allow", "Allow"],
    ]),
    when: isBefore,
  },
  { key: "reason", label: "Reason", kind: kinds.text, hint: "The agent or the person is told this." },
  {
    key: "redact",
    label: "Redact from the result",
    kind: kinds.lines,
    example: "sk-live-\\w+",
    hint: "One regex to a line.",
    isRequired: true,
    when: (entry) => !isBefore(entry),
  },
];

/** @type {Field[]} */
const HOOK = [
  {
    key: "event",
    label: "Moment",
    kind: kinds.choice([...MOMENTS, ["PostToolUseFailure", "After a failed call"]]),
    isHalf: true,
  },
  MATCHER,
  {
    key: "type",
    label: "Kind",
    kind: kinds.choice(
      [
        [undefined, "Run a command"],
        ["http", "Post to a URL"],
      ],
      "command",
    ),
    isHalf: true,
  },
  {
    key: "onFailure",
    label: "If it fails",
    kind: kinds.choice(
      [
        [undefined, "Refuse the call"],
        ["continue", "Carry on without it"],
      ],
      "block",
    ),
    isHalf: true,
  },
  { key: "scriptText", label: "Script", kind: kinds.code, when: isCommand },
  {
    key: "command",
    label: "Command",
    kind: kinds.line,
    hint: "Leave it empty to run the script by its first line.",
    when: isCommand,
  },
  { key: "url", label: "URL", kind: kinds.name, isRequired: true, when: isHttp },
  { key: "headers", label: "Headers", kind: kinds.pairs(": "), example: "Name: value", when: isHttp },
  {
    key: "script",
    label: "File of the script",
    kind: kinds.name,
    isHalf: true,
    section: "More",
    when: isCommand,
  },
  { key: "timeout", label: "Timeout, in seconds", kind: kinds.number, isHalf: true, section: "More" },
];

/** @type {Field[]} */
const MORE = [
  { key: "description", label: "Description", kind: kinds.text },
  { key: "except", label: "Except these tools", kind: kinds.name, isHalf: true },
  { key: "permission", label: "Only tools labelled", kind: kinds.words, example: "mcp", isHalf: true },
  { key: "subject", label: "Only these subjects", kind: kinds.words, isHalf: true },
  { key: "scope", label: "Only these scopes", kind: kinds.words, isHalf: true },
];

/**
 * A hook that has a script and no command runs that script.
 * @param {Entry} edited
 */
function entryOf({ scriptText, ...entry }) {
  if (scriptText !== undefined && entry.command === undefined) {
    entry.script ??= `scripts/${entry.id.replace(/[^\w-]/g, "_")}`;
    entry.command = `"\${HOOKS_DIR}/scripts/${entry.script.replace(/^scripts\//, "")}"`;
  }
  return { entry, script: scriptText };
}

/**
 * @param {string} title
 * @param {Entry} entry
 * @param {string} [id] Of the entry that this replaces.
 */
function open(title, entry, id) {
  openEditor({
    title,
    fields: [
      { key: "id", label: "Id", kind: kinds.name, isRequired: true, isFixed: Boolean(id), isHalf: true },
      ...(entry.type === "rule" ? RULE : HOOK),
      ...MORE.map((field) => ({ ...field, section: "More" })),
    ],
    entry,
    save: (edited) => act(id ? "replace_policy_entry" : "add_policy_entry", { id, ...entryOf(edited) }),
  });
}

/** @param {Entry} [start] */
export function newRule(start) {
  open("Add a rule", { ...start, type: "rule" });
}

/** @param {Entry} [start] */
export function newHook(start) {
  open("Add a hook", { ...start, scriptText: FIRST_SCRIPT });
}

/**
 * Its switch is no part of the form, and stays as it is.
 * @param {Entry} listed
 */
export async function editPolicyEntry({ enabled: _, ...entry }) {
  const scriptText = entry.script ? await report("policy_script", entry.id) : null;
  open(`Edit ${entry.id}`, { ...entry, scriptText: scriptText ?? undefined }, entry.id);
}
