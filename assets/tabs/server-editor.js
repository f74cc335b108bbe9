// Adding and editing an upstream.

import { act, report, state } from "../lib/api.js";
import { openEditor } from "../lib/dialog.js";
import * as kinds from "../lib/fields.js";
import { toast } from "../lib/widgets.js";
import { entryOfLine, wordsOf } from "./command-line.js";

/** @import { Field } from "../lib/fields.js" */
/** @import { Entry } from "../lib/types.js" */

/** @param {Entry} entry */
const isLocal = (entry) => entry.transport === "stdio";
/** @param {Entry} entry */
const isRemote = (entry) => !isLocal(entry);

const SECRETS = `One to a line. \${NAME} reads a variable. A value shown as *** is kept as it is.`;

/** @type {Field[]} */
const FIELDS = [
  {
    key: "transport",
    label: "Reached by",
    kind: kinds.choice([
      ["stdio", "A command"],
      ["http", "A URL"],
      ["sse", "A URL, over the older SSE"],
    ]),
    isHalf: true,
  },
  { key: "command", label: "Command", kind: kinds.name, example: "npx", isRequired: true, when: isLocal },
  {
    key: "args",
    label: "Arguments",
    kind: kinds.lines,
    example: "-y\n@modelcontextprotocol/server-filesystem\n/srv/docs",
    hint: "One to a line, with no quotes.",
    when: isLocal,
  },
  {
    key: "env",
    label: "Environment",
    kind: kinds.pairs("="),
    example: "NAME=value",
    hint: SECRETS,
    when: isLocal,
  },
  {
    key: "url",
    label: "URL",
    kind: kinds.name,
    example: "https://example.com/mcp",
    isRequired: true,
    when: isRemote,
  },
  {
    key: "headers",
    label: "Headers",
    kind: kinds.pairs(": "),
    example: "Name: value",
    hint: SECRETS,
    when: isRemote,
  },
];

/** @type {Field[]} */
const MORE = [
  { key: "description", label: "Description", kind: kinds.text },
  { key: "cwd", label: "Working folder", kind: kinds.name, when: isLocal },
  { key: ["oauth", "clientId"], label: "OAuth client id", kind: kinds.name, isHalf: true, when: isRemote },
  {
    key: ["oauth", "clientSecret"],
    label: "OAuth client secret",
    kind: kinds.name,
    isHalf: true,
    when: isRemote,
  },
  { key: "toolPrefix", label: "Prefix of its tools", kind: kinds.name, isHalf: true },
  { key: "timeoutMs", label: "Timeout of a call, in ms", kind: kinds.number, isHalf: true },
  { key: "permissions", label: "Labels", kind: kinds.words, hint: "For rules to select by." },
  { key: "lazy", label: "Start it only when it is needed", kind: kinds.check() },
  { key: "isolate", label: "Give each HTTP client its own connection", kind: kinds.check() },
  { key: "roots", label: "Pass the client's roots on", kind: kinds.check() },
];

/** @type {Field} */
const FILTER = {
  key: "toolFilter",
  label: "Serve only these tools",
  kind: kinds.words,
  hint: "Empty serves them all.",
};

/** @type {Field} */
const CONFINE = {
  key: "sandbox",
  label: "Confine it",
  kind: kinds.check(true),
  hint: "It then writes only the project and the paths in its arguments. You can widen that later.",
  when: isLocal,
};

/**
 * A new server's tools are not known, so it has no filter yet. One that exists has an editor for its sandbox.
 * @param {boolean} exists
 * @returns {Field[]}
 */
function fields(exists) {
  const id = { key: "id", label: "Id", kind: kinds.name, isRequired: true, isFixed: exists, isHalf: true };
  const more = exists ? [...MORE, FILTER] : MORE;
  return [
    id,
    ...FIELDS,
    ...(exists ? [] : [CONFINE]),
    ...more.map((field) => ({ ...field, section: "More" })),
  ];
}

/**
 * A whole command line may have been typed as the command. A path with spaces in it is left as it is.
 * @param {Entry} entry
 */
function withCommandSplit(entry) {
  const words = wordsOf(entry.command ?? "");
  const isPath = /^[/~.$]/.test(entry.command) && !words.slice(1).some((word) => /^[-/~.]/.test(word));
  if (words.length < 2 || isPath) return entry;
  const { command, args = [], env } = entryOfLine(entry.command);
  return {
    ...entry,
    command,
    args: [...args, ...(entry.args ?? [])],
    env: env ? { ...env, ...entry.env } : entry.env,
  };
}

/**
 * The filter holds a server's own names, and the page shows others.
 * @param {string} id
 * @param {string[]} names
 */
async function ownNames(id, names) {
  /** @type {Record<string, string> | null} The name that the page shows, by the tool's own. */
  const shown = await report("server_tools", id);
  const served = state.toolbox.tools.filter((tool) => tool.upstream === id);
  return names.map((name) => {
    if (shown === null || Object.hasOwn(shown, name)) return name;
    const own =
      served.find((tool) => tool.id === name)?.tool ?? Object.keys(shown).find((own) => shown[own] === name);
    if (own === undefined) throw new Error(`${FILTER.label}: ${id} has no tool ${name}`);
    return own;
  });
}

/** @param {string[]} notes What the gateway says of the servers that it has added. */
function tell(notes) {
  if (notes.length > 0) toast(notes.join("\n"), true);
}

/**
 * @param {(id: string) => unknown} onAdded
 * @param {Entry} [start]
 */
export function addServer(onAdded, start = { transport: "stdio" }) {
  /** @param {Entry} entry */
  const save = async (entry) => {
    const notes = await act("add_upstream", { entry: withCommandSplit(entry) });
    await onAdded(entry.id);
    return () => tell(notes);
  };
  openEditor({ title: "Add a server", fields: fields(false), entry: start, save });
}

/**
 * A client starts a server that is protected in place by its own entry, of which the home has a copy.
 * @param {Field} field
 */
function asCopy(field) {
  const isCopy = ["command", "args", "env", "cwd"].includes(String(field.key));
  return isCopy ? { ...field, isFixed: true, hint: "Change this in the client's own config." } : field;
}

/** @param {Entry} written */
export function editServer(written) {
  const transport = written.transport ?? (written.url ? "http" : "stdio");
  openEditor({
    title: `Edit ${written.id}`,
    fields: written.inPlace && written.command ? fields(true).map(asCopy) : fields(true),
    entry: { ...written, transport },
    async save(edited, overwrites) {
      const entry = edited.command === written.command ? edited : withCommandSplit(edited);
      if (isRemote(entry)) entry.sandbox = undefined;
      if (entry.transport === transport) entry.transport = written.transport;
      if (entry.toolFilter && String(entry.toolFilter) !== String(written.toolFilter)) {
        entry.toolFilter = await ownNames(written.id, entry.toolFilter);
      }
      await act("replace_upstream", { entry, was: { entry: written }, overwrites });
    },
  });
}

/** @type {Field[]} */
const PASTED = [
  {
    key: "text",
    label: "Config",
    kind: kinds.code,
    example: '"mcpServers": {\n  "memory": {\n    "command": "npx",\n    "args": ["-y", "…"]\n  }\n}',
    hint: "What a server's README gives: the JSON for Claude, Cursor or VS Code, a command line, or a URL.",
    isRequired: true,
  },
  { key: "name", label: "Name", kind: kinds.name, hint: "Only for a server that the text does not name." },
];

/** @param {(id: string) => unknown} onAdded */
export function pasteServers(onAdded) {
  /** @param {Entry} values */
  async function save({ text: pasted, name }) {
    const text = pasted
      .trim()
      .replace(/^```.*\n|\n```$/g, "")
      .trim();
    const isJson = /^(\{|\[|\/[/*]|"[^"]*"\s*:)/.test(text);
    // A command line may be read wrongly, so the person sees the result before it runs.
    if (!isJson) return () => addServer(onAdded, { id: name, ...entryOfLine(text) });
    const notes = await act("add_snippet", { text, name });
    return () => tell(notes);
  }
  openEditor({ title: "Paste a config", verb: "Add", fields: PASTED, entry: {}, save });
}
