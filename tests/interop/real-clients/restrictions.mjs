// The ways in which people restrict a server in each client.

/** @import { ClientName, User } from "./user.mjs" */

/**
 * @typedef {object} Restriction
 * @property {string} name
 * @property {(user: User) => Record<string, unknown>} files By their paths in HOME.
 * @property {string[]} runs Which of the tools `drop`, `read` and `write` run without a prompt.
 * @property {boolean} [moves] Whether the funnel takes the server. If not, it is protected in place.
 * @property {string[]} [flags] For the client.
 * @property {Record<string, string>} [env] For the client and the gateway.
 * @property {boolean} [isLeftAlone] Whether the gateway must keep out of the server's entry.
 */

/** Refuses `drop`, by the name that Claude Code and Codex give it. */
const GUARD = `grep -q '"tool_name": *"mcp__db__drop"' && { echo no >&2; exit 2; }; exit 0`;
const REFUSE = "echo no >&2; exit 2";
const ALLOWED = { allow: ["mcp__db"] };

/**
 * @param {string} event
 * @param {string} matcher
 * @param {string} command
 */
const hook = (event, matcher, command, more = {}) => ({
  hooks: { [event]: [{ matcher, hooks: [{ type: "command", command, ...more }] }] },
});

/**
 * @param {object} settings
 * @param {Record<string, unknown>} others
 * @returns {Restriction["files"]}
 */
export const claude =
  (settings, others = {}) =>
  (user) => ({
    ".claude.json": {
      mcpServers: { db: user.db },
      projects: { [user.project]: { hasTrustDialogAccepted: true } },
    },
    ".claude/settings.json": settings,
    ...others,
  });

/**
 * @param {string} rest What follows the server's command and arguments.
 * @param {Record<string, unknown>} others
 * @returns {Restriction["files"]}
 */
export const codex =
  (rest, others = {}) =>
  (user) => ({
    ".codex/config.toml": `[projects.${JSON.stringify(user.project)}]\ntrust_level = "trusted"\n
[mcp_servers.db]\ncommand = ${JSON.stringify(user.db.command)}\nargs = ${JSON.stringify(user.db.args)}\n${rest}\n`,
    ...others,
  });

/**
 * @param {object} entry More keys for the server's entry.
 * @param {Record<string, unknown>} others
 * @returns {Restriction["files"]}
 */
export const gemini =
  (entry, settings = {}, others = {}, folder = ".gemini") =>
  (user) => ({
    [`${folder}/settings.json`]: {
      security: { auth: { selectedType: "gemini-api-key" } },
      mcpServers: { db: { ...user.db, ...entry } },
      ...settings,
    },
    ...others,
  });

/** @returns {Restriction["files"]} */
export const opencode =
  (settings = {}) =>
  (user) => ({
    ".config/opencode/opencode.json": {
      mcp: { db: { type: "local", command: [user.db.command, ...user.db.args] } },
      ...settings,
    },
  });

const APPROVED = 'default_tools_approval_mode = "approve"';
const TRUSTED = { trust: true };
const [ALL, BUT_DROP] = [
  ["drop", "read", "write"],
  ["read", "write"],
];
const MANAGED = "etc/claude-code/managed-settings.json";

/** @type {Record<ClientName, Restriction[]>} */
export const RESTRICTIONS = {
  "claude-code": [
    { name: "a prompt for every tool", files: claude({}), runs: [], moves: true },
    {
      name: "one tool allowed",
      files: claude({ permissions: { allow: ["mcp__db__write"] } }),
      runs: ["write"],
      moves: true,
    },
    {
      name: "deny and ask",
      files: claude({ permissions: { ...ALLOWED, deny: ["mcp__db__drop"], ask: ["mcp__db__re*"] } }),
      runs: ["write"],
      moves: true,
    },
    {
      name: "a tool allowed in one project",
      files: claude(
        {},
        { "project/.claude/settings.local.json": { permissions: { allow: ["mcp__db__write"] } } },
      ),
      runs: ["write"],
    },
    {
      name: "a project's deny",
      files: claude(
        { permissions: ALLOWED },
        { "project/.claude/settings.json": { permissions: { deny: ["mcp__db__drop"] } } },
      ),
      runs: BUT_DROP,
      moves: true,
    },
    {
      name: "a managed deny",
      files: claude({ permissions: ALLOWED }, { [MANAGED]: { permissions: { deny: ["mcp__db__drop"] } } }),
      runs: BUT_DROP,
      moves: true,
    },
    {
      name: "a hook with `if`",
      files: claude({ permissions: ALLOWED, ...hook("PreToolUse", "", REFUSE, { if: "mcp__db__drop" }) }),
      runs: BUT_DROP,
    },
    {
      name: "a hook for `.*__drop`",
      files: claude({ permissions: ALLOWED, ...hook("PreToolUse", ".*__drop", REFUSE) }),
      runs: BUT_DROP,
    },
    {
      name: "a hook that reads `tool_name`",
      files: claude({ permissions: ALLOWED, ...hook("PreToolUse", "*", GUARD) }),
      runs: BUT_DROP,
    },
    {
      name: "a PermissionRequest hook",
      files: claude(
        hook(
          "PermissionRequest",
          "mcp__db__read",
          `echo '{"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}}'`,
        ),
      ),
      runs: ["read"],
    },
    {
      name: "allowedMcpServers by name",
      files: claude({ permissions: ALLOWED }, { [MANAGED]: { allowedMcpServers: [{ serverName: "db" }] } }),
      runs: ALL,
    },
    {
      name: "allowedMcpServers by command",
      files: (user) =>
        claude(
          { permissions: ALLOWED },
          { [MANAGED]: { allowedMcpServers: [{ serverCommand: [user.db.command, ...user.db.args] }] } },
        )(user),
      runs: ALL,
      isLeftAlone: true,
    },
    {
      name: "deniedMcpServers by command",
      files: (user) =>
        claude({
          permissions: ALLOWED,
          deniedMcpServers: [{ serverCommand: [user.db.command, ...user.db.args] }],
        })(user),
      runs: [],
      isLeftAlone: true,
    },
    {
      name: "disabledMcpServers",
      files: (user) => ({
        ...claude({ permissions: ALLOWED })(user),
        ".claude.json": {
          mcpServers: { db: user.db },
          projects: { [user.project]: { disabledMcpServers: ["db"] } },
        },
      }),
      runs: [],
      isLeftAlone: true,
    },
    {
      name: "an agent's disallowedTools",
      files: claude(
        { permissions: ALLOWED },
        {
          ".claude/agents/careful.md":
            "---\nname: careful\ndescription: Careful\ndisallowedTools: mcp__db__drop\n---\nTake care.\n",
        },
      ),
      flags: ["--agent", "careful"],
      runs: BUT_DROP,
    },
    {
      name: "a plugin's hook",
      files: (user) =>
        claude(
          {
            permissions: ALLOWED,
            enabledPlugins: { "guard@own": true },
            extraKnownMarketplaces: { own: { source: { source: "directory", path: `${user.home}/own` } } },
          },
          {
            "own/.claude-plugin/marketplace.json": {
              name: "own",
              owner: { name: "own" },
              plugins: [{ name: "guard", source: "./guard" }],
            },
            "own/guard/.claude-plugin/plugin.json": { name: "guard" },
            "own/guard/hooks/hooks.json": hook("PreToolUse", "mcp__db__drop", REFUSE),
          },
        )(user),
      runs: BUT_DROP,
    },
  ],
  codex: [
    { name: "a prompt for all but reading", files: codex(""), runs: ["read"], moves: true },
    {
      name: "approval modes and disabled_tools",
      files: codex(
        `${APPROVED}\ndisabled_tools = ["drop"]\n[mcp_servers.db.tools.read]\napproval_mode = "prompt"`,
      ),
      runs: ["write"],
      moves: true,
    },
    {
      name: "the mode `writes`",
      files: codex('default_tools_approval_mode = "writes"'),
      runs: ["read"],
      moves: true,
    },
    {
      name: "a PreToolUse hook",
      files: codex(
        `${APPROVED}\n[[hooks.PreToolUse]]\nmatcher = "mcp__db__drop"\nhooks = [{ type = "command", command = "${REFUSE}" }]`,
      ),
      runs: BUT_DROP,
    },
    {
      name: "a project's overlay",
      files: codex(APPROVED, {
        "project/.codex/config.toml": '[mcp_servers.db]\ndisabled_tools = ["drop"]\n',
      }),
      runs: BUT_DROP,
    },
  ],
  gemini: [
    { name: "no trust", files: gemini({}), runs: [], moves: true },
    {
      name: "excludeTools",
      files: gemini({ ...TRUSTED, excludeTools: ["drop"] }),
      runs: BUT_DROP,
      moves: true,
    },
    {
      name: "tools.exclude",
      files: gemini(TRUSTED, { tools: { exclude: ["mcp_db_drop"] } }),
      runs: BUT_DROP,
    },
    { name: "mcp.allowed", files: gemini(TRUSTED, { mcp: { allowed: ["db"] } }), runs: ALL },
    {
      name: "a BeforeTool hook",
      files: gemini(TRUSTED, hook("BeforeTool", "mcp_db_drop", REFUSE)),
      runs: BUT_DROP,
    },
    {
      name: "a policy, under GEMINI_CLI_HOME",
      files: gemini(
        TRUSTED,
        {},
        {
          "other/.gemini/policies/db.toml":
            '[[rule]]\nmcpName = "db"\ntoolName = "drop"\ndecision = "deny"\npriority = 900\n',
        },
        "other/.gemini",
      ),
      env: { GEMINI_CLI_HOME: "$HOME/other" },
      runs: BUT_DROP,
    },
    {
      name: "mcp-server-enablement.json",
      files: gemini(TRUSTED, {}, { ".gemini/mcp-server-enablement.json": { db: { enabled: false } } }),
      runs: [],
      isLeftAlone: true,
    },
  ],
  opencode: [
    { name: "none", files: opencode(), runs: ALL, moves: true },
    { name: "a permission", files: opencode({ permission: { db_drop: "deny" } }), runs: BUT_DROP },
  ],
};
