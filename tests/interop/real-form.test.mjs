// What a person sees of the gateway's form on a real client's screen, and what their answer does.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { it } from "node:test";
import { setTimeout } from "node:timers/promises";
import { CLIENTS } from "./real-clients/clients.mjs";
import { startModel, throughFunnel } from "./real-clients/model.mjs";
import { User } from "./real-clients/user.mjs";
import { deadline } from "./support.mjs";

/** @import { TestContext } from "node:test" */

const ROW = "a row that is too long for one line of the screen, and so has to be wrapped there";
const QUESTION = new RegExp(`Allow db_write \\{"row":"${ROW}"\\}\\? The tool is not marked as read-only`);

/**
 * Starts a client on a terminal of 80 columns, with a model that calls `db_write` twice through the funnel.
 * @param {TestContext} t
 * @param {"claude-code" | "codex"} client
 * @param {(args: string[]) => string[]} interactive
 */
async function onScreen(t, client, interactive) {
  const user = new User();
  const gateway = process.env.TOOLFUNNEL_BIN;
  const calls = [ROW, "another"].map((row) => throughFunnel({ server: "db", tool: "write", args: { row } }));
  const model = await startModel(calls);
  const launch = CLIENTS[client](model.url);
  user.keeps({
    "project/ran": "",
    ".config/toolfunnel/mcp/expose.json": { upstreams: [{ id: "db", ...user.db }] },
    ".claude.json": {
      hasCompletedOnboarding: true,
      customApiKeyResponses: { approved: [CLIENTS["claude-code"]("").env.ANTHROPIC_API_KEY.slice(-20)] },
      projects: { [user.project]: { hasTrustDialogAccepted: true } },
      mcpServers: { toolfunnel: { command: gateway, alwaysLoad: true } },
    },
    ".claude/settings.json": { permissions: { allow: ["mcp__toolfunnel"] } },
    ".codex/config.toml": `[projects.${JSON.stringify(user.project)}]\ntrust_level = "trusted"
[mcp_servers.toolfunnel]\ncommand = ${JSON.stringify(gateway)}\ndefault_tools_approval_mode = "approve"`,
  });
  const { command, args, env } = user.own({ ...launch, args: interactive(launch.args) });
  const tmux = (/** @type {string[]} */ ...words) =>
    execFileSync("tmux", ["-u", "-S", join(user.home, "tmux"), ...words], { env, encoding: "utf8" });
  tmux("new-session", "-d", "-x", "80", "-y", "50", "-c", user.project, command, ...args);
  t.after(() => {
    tmux("kill-server");
    model.stop();
  });
  /** The screen, once it shows `words`. Lines are joined, since a client wraps long ones. */
  async function showing(/** @type {RegExp} */ words, end = deadline()) {
    for (; ; await setTimeout(100)) {
      const screen = tmux("capture-pane", "-p");
      const joined = screen.replace(/\s+/g, " ");
      if (words.test(joined)) return joined;
      assert(!end.aborted, `${words} is not on the screen:\n${screen}`);
    }
  }
  /** Codex at times misses a key that comes just as its form appears, so a key with no effect is pressed again. */
  async function press(/** @type {string} */ key, /** @type {RegExp} */ effect) {
    tmux("send-keys", key);
    await showing(effect, AbortSignal.timeout(10_000)).catch(() => {
      tmux("send-keys", key);
      return showing(effect);
    });
  }
  return { user, showing, press };
}

/** @param {User} user */
async function assertGranted(user) {
  assert.equal(readFileSync(user.notes, "utf8"), "write\nwrite\n");
  assert.match((await user.toolfunnel("grants")).said, /db_write +default +always/);
}

it("Claude Code shows the call and the reason, and always answers the next call too", async (t) => {
  const { user, showing, press } = await onScreen(t, "claude-code", (args) =>
    args.filter((word) => word !== "-p"),
  );
  assert.match(await showing(/Approve\*: not set/), QUESTION);
  assert.equal(readFileSync(user.notes, "utf8"), "");
  for (const [key, shown] of /** @type {[string, RegExp][]} */ ([
    ["Space", /Approve\*: Yes/],
    ["Down", /❯ Remember/],
    ["Right", /◯ always/],
    ["Down", /❯ ◯ hour/],
    ["Down", /❯ ◯ always/],
    ["Space", /▸ always/],
    ["Down", /❯ Accept/],
    ["Enter", /Done\./],
  ])) {
    await press(key, shown);
  }
  await assertGranted(user);
});

it("Codex shows the call and the reason, and always answers the next call too", async (t) => {
  const interactive = (/** @type {string[]} */ args) =>
    args.filter((word) => !/^(exec|--skip|--danger)/.test(word));
  const { user, showing, press } = await onScreen(t, "codex", interactive);
  assert.match(await showing(/1\. True/), QUESTION);
  assert.equal(readFileSync(user.notes, "utf8"), "");
  for (const [key, shown] of /** @type {[string, RegExp][]} */ ([
    ["Enter", /› 1\. once/],
    ["Down", /› 2\. hour/],
    ["Down", /› 3\. always/],
    ["Enter", /Done\./],
  ])) {
    await press(key, shown);
  }
  await assertGranted(user);
});
