// The Auth and Settings tabs: a form for each of their files. The gateway checks a change before it saves it.

import { act, state } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as kinds from "../lib/fields.js";
import { form } from "../lib/form.js";
import { empty, heading, toast } from "../lib/widgets.js";

/** @import { Field } from "../lib/fields.js" */
/** @import { Entry, State, View } from "../lib/types.js" */

const CONTROLS = "input, select, textarea, button";

/** @type {Field[]} */
const AUTH = [
  {
    key: "enabled",
    label: "Require a token from HTTP clients",
    kind: kinds.check(),
    hint: "Without this, --http listens on this machine only. The console always does.",
  },
  { key: "issuer", label: "Issuer", kind: kinds.name, example: "https://login.example.com" },
  {
    key: "audience",
    label: "Audience",
    kind: kinds.name,
    example: "https://tools.example.com/mcp",
    hint: "What the tokens' aud holds. Usually the URL by which clients reach this gateway.",
  },
  { key: "resource", label: "Resource", kind: kinds.name, hint: "That URL, if the audience is not it." },
  { key: "jwksUri", label: "Key set URL", kind: kinds.name, hint: "Leave it empty to ask the issuer." },
  { key: "algorithms", label: "Algorithms", kind: kinds.words, example: "RS256 ES256", isHalf: true },
  {
    key: "clockToleranceSec",
    label: "Clock tolerance, in seconds",
    kind: kinds.number,
    example: "30",
    hint: "At most 300.",
    isHalf: true,
  },
  {
    key: "requiredScopes",
    label: "Required scopes",
    kind: kinds.words,
    hint: "A token needs all of them.",
    isHalf: true,
  },
  {
    key: "adminScope",
    label: "Admin scope",
    kind: kinds.name,
    hint: "Its holders may approve their own management calls.",
    isHalf: true,
  },
];

/** @type {Field[]} */
const SETTINGS = [
  {
    key: "management",
    label: "When the agent would loosen its own policy",
    kind: kinds.choice(
      [
        [undefined, "Ask a person"],
        ["deny", "Refuse"],
        ["allow", "Let it"],
      ],
      "ask",
    ),
    hint: "This governs the management tools, as in adding a server or switching a rule off.",
  },
  { key: "sandbox", label: "Confine each local server that has no sandbox setting", kind: kinds.check() },
  {
    key: "serverName",
    label: "Name shown to clients",
    kind: kinds.text,
    example: "toolfunnel",
    isHalf: true,
  },
  { key: "serverVersion", label: "Version shown to clients", kind: kinds.text, isHalf: true },
  {
    key: "clientName",
    label: "Name shown to servers",
    kind: kinds.text,
    example: "toolfunnel",
    isHalf: true,
  },
  { key: "clientVersion", label: "Version shown to servers", kind: kinds.text, isHalf: true },
  {
    key: "httpPort",
    label: "HTTP port",
    kind: kinds.number,
    example: "9998",
    hint: "From the next start.",
    isHalf: true,
  },
  {
    key: "uiPort",
    label: "Console port",
    kind: kinds.number,
    example: "9777",
    hint: "From the next start.",
    isHalf: true,
  },
  { key: "serveLegacy", label: "Serve clients older than MCP 2026-07-28", kind: kinds.check(true) },
  {
    key: "profiles",
    label: "Profiles",
    kind: kinds.json,
    example: '{"reader": {"tools": "fs_read.*|fs_list.*"}}',
    section: "Profiles and required programs",
  },
  {
    key: "requires",
    label: "Required programs",
    kind: kinds.json,
    example: '[{"command": "git", "min": "2.40"}]',
    section: "Profiles and required programs",
  },
];

/** @type {Record<string, string>} */
const LIMITS = {
  messageBytes: "Largest message, in bytes",
  nesting: "Deepest message, in levels",
  argumentValues: "Most values in a call's arguments",
  headerBytes: "Largest HTTP head, in bytes",
  headers: "Most headers in a request",
  connections: "Most HTTP connections",
  sessions: "Most HTTP sessions",
  toolsPerUpstream: "Most tools of one server",
  callsInFlight: "Most calls of one client at once",
  processes: "Most hooks and scripts at once",
  outputBytes: "Most output of a script, in bytes",
  timeoutMs: "Timeout of a call, in ms",
  hookTimeoutSec: "Timeout of a hook, in seconds",
  approvalWaitMs: "Wait for an approval, in ms",
  sessionIdleSec: "Life of an idle session, in seconds",
  keepAliveMs: "Keep-alive of a response, in ms",
  slowClientMs: "Wait for a slow client, in ms",
};

/**
 * @param {State} state
 * @returns {Field[]}
 */
function limitFields({ defaultLimits }) {
  return Object.entries(defaultLimits).map(([name, usual]) => ({
    key: ["limits", name],
    label: LIMITS[name] ?? name,
    kind: kinds.number,
    example: String(usual),
    hint: name,
    isHalf: true,
    section: "Limits",
  }));
}

/**
 * The form follows its file while it has no unsaved change.
 * @param {HTMLElement} top
 * @param {"auth" | "settings"} name
 * @param {string} file
 * @param {(state: State) => Field[]} fieldsOf
 * @returns {View}
 */
function fileTab(top, name, file, fieldsOf) {
  const [place, path] = [h("section", "sheet padded"), h("small", "mono")];
  /** @type {string | undefined} */
  let shown = "";
  /** @type {ReturnType<typeof form> | undefined} */
  let editor;

  /** @param {Entry | undefined} written */
  function draw(written) {
    const unfolded = [...place.querySelectorAll("details")].map((section) => section.open);
    const focused = [...place.querySelectorAll(CONTROLS)].findIndex((control) => control.matches(":focus"));
    shown = JSON.stringify(written);
    editor =
      written &&
      form(fieldsOf(state), written, "Save", async (entry, overwrites) => {
        await act(`set_${name}`, { entry, was: { entry: written }, overwrites });
        draw(state[name]);
        toast("Saved.");
      });
    place.replaceChildren(editor?.element ?? empty("Its file cannot be read", "Mend it in an editor first."));
    for (const [at, section] of place.querySelectorAll("details").entries()) section.open = unfolded[at];
    /** @type {HTMLElement | undefined} */ (place.querySelectorAll(CONTROLS)[focused])?.focus();
  }

  function update() {
    path.textContent = `${state.home}/${file}`;
    if (JSON.stringify(state[name]) !== shown && !editor?.isChanged()) draw(state[name]);
  }
  return { element: h("div", "narrow", top, h("div", "stack", place, path)), update };
}

export function authTab() {
  const top = heading("Auth", "Who may use the gateway over HTTP. It checks tokens from your OAuth issuer.");
  return fileTab(top, "auth", "auth/auth.config.json", () => AUTH);
}

export function settingsTab() {
  const top = heading("Settings", "An empty field keeps its default.");
  return fileTab(top, "settings", "toolfunnel.json", (state) => [...SETTINGS, ...limitFields(state)]);
}
