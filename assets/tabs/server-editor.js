// Adding and editing an upstream.

import { act } from "../lib/api.js";
import { openEditor } from "../lib/dialog.js";
import * as kinds from "../lib/fields.js";
import { toast } from "../lib/widgets.js";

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
  {
    key: "sandbox",
    label: "Sandbox",
    kind: (value) =>
      kinds.choice([
        [undefined, "As by default"],
        [value || true, "Confined"],
        [false, "Not confined"],
      ])(value),
    hint: "A new server is confined by default, if it can be. toolfunnel sandbox changes its reach.",
    when: isLocal,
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
  { key: "toolFilter", label: "Serve only these tools", kind: kinds.words },
  { key: "permissions", label: "Labels", kind: kinds.words, hint: "For rules to select by." },
  { key: "lazy", label: "Start it only when it is needed", kind: kinds.check() },
  { key: "isolate", label: "Give each HTTP client its own connection", kind: kinds.check() },
  { key: "roots", label: "Pass the client's roots on", kind: kinds.check() },
];

/**
 * @param {boolean} isFixed
 * @returns {Field[]}
 */
function fields(isFixed) {
  const id = { key: "id", label: "Id", kind: kinds.name, isRequired: true, isFixed, isHalf: true };
  return [id, ...FIELDS, ...MORE.map((field) => ({ ...field, section: "More" }))];
}

/** @param {string | null} obstacle */
function warnIfUnconfined(obstacle) {
  if (obstacle) toast(`It is NOT confined, since ${obstacle}.`);
}

/** @param {(id: string) => unknown} onAdded */
export function addServer(onAdded) {
  /** @param {Entry} entry */
  const save = async (entry) => {
    warnIfUnconfined(await act("add_upstream", { entry }));
    await onAdded(entry.id);
  };
  openEditor({ title: "Add a server", fields: fields(false), entry: {}, save });
}

/** @param {Entry} entry */
export function editServer(entry) {
  openEditor({
    title: `Edit ${entry.id}`,
    fields: fields(true),
    entry: { ...entry, transport: entry.transport ?? (entry.url ? "http" : "stdio") },
    save: (edited) => act("replace_upstream", { entry: edited }),
  });
}

export function pasteServers() {
  const field = {
    key: "text",
    label: "Config",
    kind: kinds.code,
    example:
      '{\n  "mcpServers": {\n    "memory": {\n      "command": "npx",\n      "args": ["-y", "…"]\n    }\n  }\n}',
    hint: "The JSON that a server's README gives for Claude, Cursor or VS Code.",
    isRequired: true,
  };
  openEditor({
    title: "Paste a config",
    verb: "Add",
    fields: [field],
    entry: {},
    save: ({ text }) => act("add_snippet", { text }).then(warnIfUnconfined),
  });
}
