// Adding and editing a local tool.

import { act, report } from "../lib/api.js";
import { openEditor } from "../lib/dialog.js";
import * as kinds from "../lib/fields.js";

/** @import { Field } from "../lib/fields.js" */
/** @import { Entry } from "../lib/types.js" */

/** @param {string} type */
const runsAs = (type) => (/** @type {Entry} */ entry) => entry.invoke?.type === type;

/**
 * Shows what a file holds already, such as the script of a removed tool, so that nothing runs unseen.
 * @param {string | undefined} path
 * @param {(key: string) => HTMLInputElement} inputOf
 */
async function showExisting(path, inputOf) {
  const text = await report("tool_script", path ?? "");
  if (text !== null) inputOf("scriptText").value ||= text;
}

/** @type {Field[]} */
const FIELDS = [
  { key: "name", label: "Display name", kind: kinds.text, isHalf: true },
  {
    key: "summary",
    label: "Summary",
    kind: kinds.text,
    hint: "One sentence. The agent finds the tool by it.",
  },
  {
    key: ["invoke", "type"],
    label: "Kind",
    kind: kinds.choice([
      [undefined, "Reference: hands over its instructions"],
      ["script", "Script: a file in any language"],
      ["shell", "Shell: a command line"],
      ["exec", "Exec: a program, with no shell"],
    ]),
  },
  {
    key: ["invoke", "path"],
    label: "File",
    kind: kinds.name,
    example: "word-count.sh",
    hint: "Under tools/scripts/.",
    isRequired: true,
    onChange: showExisting,
    when: runsAs("script"),
  },
  {
    key: "scriptText",
    label: "Script",
    kind: kinds.code,
    example: "#!/bin/sh\nwc -w",
    hint: "It gets the arguments as JSON on stdin and in TOOLFUNNEL_TOOL_ARGS. What it prints is the result.",
    isRequired: true,
    when: runsAs("script"),
  },
  {
    key: "shellLine",
    label: "Command",
    kind: kinds.line,
    example: "git status --short",
    hint: "It gets the arguments as JSON on stdin and in TOOLFUNNEL_TOOL_ARGS.",
    isRequired: true,
    when: runsAs("shell"),
  },
  {
    key: "execWords",
    label: "Program and arguments",
    kind: kinds.lines,
    example: "rg\n--\n{pattern}",
    hint: "One to a line. {name} stands for that argument of the call.",
    isRequired: true,
    when: runsAs("exec"),
  },
  {
    key: "instructions",
    label: "Instructions",
    kind: kinds.prose,
    hint: "What the agent reads before a call.",
  },
  {
    key: "inputSchema",
    label: "Input schema",
    kind: kinds.json,
    example: '{"type": "object", "properties": {"pattern": {"type": "string"}}}',
  },
  { key: "category", label: "Category", kind: kinds.text, isHalf: true, section: "More" },
  { key: "timeoutMs", label: "Timeout, in ms", kind: kinds.number, isHalf: true, section: "More" },
  {
    key: "permissions",
    label: "Labels",
    kind: kinds.words,
    hint: "For rules to select by.",
    section: "More",
  },
];

/**
 * `invoke.command` is a line for one kind and a list for another, so each has a field of its own.
 * @param {Entry} edited
 */
function entryOf({ scriptText, shellLine, execWords, invoke, mode, ...entry }) {
  const runs = invoke?.type && { invoke: { ...invoke, command: shellLine ?? execWords }, mode };
  return { entry: { ...entry, ...runs }, script: scriptText };
}

/** @param {string} [id] Absent for a new tool. */
export async function editTool(id) {
  const was = id ? await report("tool_source", id) : undefined;
  const { entry, script } = was ?? { entry: { invoke: { type: "script" } } };
  // A program that is not text, or is missing, has nothing to show.
  const hasNoText = was && entry.invoke?.type === "script" && script === undefined;
  const command = entry.invoke?.command;
  openEditor({
    title: id ? `Edit ${id}` : "Add a tool",
    fields: [
      { key: "id", label: "Id", kind: kinds.name, isRequired: true, isFixed: Boolean(id), isHalf: true },
      ...FIELDS.map((field) =>
        field.key === "scriptText" && hasNoText ? { ...field, isRequired: false } : field,
      ),
    ],
    entry: { ...entry, scriptText: script, [Array.isArray(command) ? "execWords" : "shellLine"]: command },
    save: (edited, overwrites) =>
      act(id ? "replace_tool" : "add_tool", { ...entryOf(edited), was, overwrites }),
  });
}
