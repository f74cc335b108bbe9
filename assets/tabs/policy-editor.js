// Writing and editing a rule or a hook.

import { act, ask, report, state } from "../lib/api.js";
import { openEditor } from "../lib/dialog.js";
import * as kinds from "../lib/fields.js";
import { conditions } from "./policy-conditions.js";

/** @import { Field } from "../lib/fields.js" */
/** @import { Entry } from "../lib/types.js" */
/** @import { Types } from "./policy-conditions.js" */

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
/** @param {string[]} kinds */
const runs =
  (...kinds) =>
  (/** @type {Entry} */ entry) =>
    kinds.includes(entry.runs);

/**
 * A gateway with clients of its own does not know the tools of servers that it leaves to others.
 * @param {string} flaw Completes "it …".
 */
function warningOf(flaw) {
  if (state.unserved.length === 0 || !flaw.includes("selects nothing")) return `It ${flaw}`;
  return `It names no tool of this gateway, which lacks those of ${state.unserved.join(", ")}. toolfunnel check sees them all.`;
}

/**
 * What `check` warns of.
 * @param {Entry} entry
 */
export function flawsOf({ id }) {
  return Object.hasOwn(state.toolbox.flaws, id) ? state.toolbox.flaws[id].map(warningOf) : [];
}

export const toolName = kinds.suggesting(() => state.toolbox.tools.map((tool) => tool.key));

/** @type {[Entry | undefined, string][]} */
const HINTS = [
  [undefined, "Any"],
  [{ readOnly: true }, "Those that only read"],
  [{ readOnly: false }, "Those that make changes"],
  [{ destructive: true }, "Those that may destroy"],
  [{ openWorld: true }, "Those that reach the outside world"],
];

/**
 * Any other mix of hints is edited as JSON.
 * @type {kinds.Kind}
 */
function hints(value) {
  const known = HINTS.find(([own]) => JSON.stringify(own) === JSON.stringify(value));
  return known ? kinds.choice(HINTS)(known[0]) : kinds.json(value);
}

/** @type {[string, string][]} */
const MOMENTS = [
  ["PreToolUse", "Before the call"],
  ["PostToolUse", "After the call"],
];

/** @type {Field[]} */
const SELECTION = [
  {
    key: "matcher",
    label: "Tools",
    kind: toolName,
    example: "fs_write_file|fs_edit_file",
    hint: "A regex for a whole name. Leave it empty for every tool.",
  },
  { key: "hints", label: "Kind of tool", kind: hints, hint: "By what each tool says of itself." },
];

/**
 * @param {Types} types
 * @returns {Field[]}
 */
const ruleFields = (types) => [
  { key: "event", label: "Moment", kind: kinds.choice(MOMENTS), isHalf: true },
  ...SELECTION,
  {
    key: "when",
    label: "Conditions",
    kind: conditions(types),
    hint: "All must hold. An argument is a pointer such as /path, or @paths, @destinations, or * for any string. Folders and globs go one to a line.",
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
  ...SELECTION,
  {
    key: "runs",
    label: "Kind",
    kind: kinds.choice([
      ["script", "Run a script"],
      ["command", "Run a command"],
      ["http", "Post to a URL"],
    ]),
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
  { key: "scriptText", label: "Script", kind: kinds.code, isRequired: true, when: runs("script") },
  { key: "command", label: "Command", kind: kinds.line, isRequired: true, when: runs("command") },
  { key: "url", label: "URL", kind: kinds.name, isRequired: true, when: runs("http") },
  { key: "headers", label: "Headers", kind: kinds.pairs(": "), example: "Name: value", when: runs("http") },
  { key: "script", label: "File of the script", kind: kinds.name, section: "More", when: runs("script") },
  {
    key: "scriptCommand",
    label: "Command that runs the script",
    kind: kinds.line,
    hint: "Leave it empty to run the script by its first line.",
    section: "More",
    when: runs("script"),
  },
  {
    key: "args",
    label: "Arguments of the command",
    kind: kinds.lines,
    hint: "One to a line. With these, the command is a program, and no shell runs.",
    section: "More",
    opens: true,
    when: runs("script", "command"),
  },
  { key: "timeout", label: "Timeout, in seconds", kind: kinds.number, isHalf: true, section: "More" },
];

/** @type {Field[]} */
const MEMORY = [
  { key: ["after", "matcher"], label: "After a result of these tools", kind: toolName, example: "web_.*" },
  { key: ["after", "hints"], label: "After a result of this kind of tool", kind: hints },
  { key: ["after", "seconds"], label: "For so many seconds", kind: kinds.number, example: "43200" },
  { key: ["limit", "calls"], label: "Past so many calls", kind: kinds.number, isHalf: true },
  { key: ["limit", "seconds"], label: "Within so many seconds", kind: kinds.number, isHalf: true },
];

/** @type {Field[]} */
const MORE = [
  { key: "except", label: "Except these tools", kind: toolName },
  { key: "permission", label: "Only tools labelled", kind: kinds.words, example: "mcp", isHalf: true },
  { key: "client", label: "Only these clients", kind: kinds.words, example: "claude-code", isHalf: true },
  { key: "subject", label: "Only these subjects", kind: kinds.words, isHalf: true },
  { key: "scope", label: "Only these scopes", kind: kinds.words, isHalf: true },
];

/**
 * The entry and the script that a form stands for.
 * @param {Entry} values
 */
function sourceOf({ runs, scriptText, scriptCommand, ...entry }) {
  if (runs === "http") entry.type = "http";
  else if (entry.type === "http") entry.type = undefined;
  if (runs === "script") {
    entry.script ??= `scripts/${String(entry.id).replace(/[^\w-]/g, "_")}`;
    const path = `\${HOOKS_DIR}/scripts/${entry.script.replace(/^scripts\//, "")}`;
    entry.command = scriptCommand ?? (entry.args ? path : `"${path}"`);
  }
  return { entry, script: runs === "script" ? scriptText : undefined };
}

/**
 * @param {string} title
 * @param {Entry} values
 * @param {{ entry: Entry, script?: string }} [was] What this replaces.
 */
function open(title, values, was) {
  /** @type {ReturnType<Types>} */
  let types = {};
  openEditor({
    title,
    fields: [
      { key: "id", label: "Id", kind: kinds.name, isRequired: true, isFixed: Boolean(was), isHalf: true },
      ...(values.type === "rule" ? ruleFields(() => types) : HOOK),
      ...MEMORY.map((field) => ({
        ...field,
        section: "Only after a result, or past a limit",
        opens: true,
        when: isBefore,
      })),
      ...MORE.map((field) => ({ ...field, section: "More", opens: true })),
      { key: "description", label: "Description", kind: kinds.text, section: "More" },
    ],
    entry: values,
    async review(draft) {
      const preview = await ask("preview_policy_entry", { entry: sourceOf(draft).entry });
      types = preview.types;
      return preview.flaws.map(warningOf);
    },
    save: (edited, overwrites) =>
      act(was ? "replace_policy_entry" : "add_policy_entry", { ...sourceOf(edited), was, overwrites }),
  });
}

/** @param {Entry} [start] */
export function newRule(start) {
  open("Add a rule", { event: "PreToolUse", ...start, type: "rule" });
}

/** @param {Entry} [start] */
export function newHook(start) {
  open("Add a hook", { event: "PreToolUse", ...start, runs: "script", scriptText: FIRST_SCRIPT });
}

/**
 * Its switch is no part of the form, and stays as it is.
 * @param {Entry} listed
 */
export async function editPolicyEntry({ enabled: _, ...entry }) {
  const script = (entry.script && (await report("policy_script", entry.id))) ?? undefined;
  const ofHook =
    script === undefined
      ? { runs: entry.type === "http" ? "http" : "command" }
      : { runs: "script", scriptText: script, scriptCommand: entry.command, command: undefined };
  open(`Edit ${entry.id}`, entry.type === "rule" ? entry : { ...entry, ...ofHook }, { entry, script });
}
