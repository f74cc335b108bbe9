// What real clients give their servers and hooks, they still give them behind the gateway.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, it } from "node:test";
import { throughFunnel } from "./real-clients/model.mjs";
import { claude, codex, gemini, opencode } from "./real-clients/restrictions.mjs";
import { User } from "./real-clients/user.mjs";
import { gateway, listening, makeHome } from "./support.mjs";

/** @import { ClientName } from "./real-clients/user.mjs" */

const FILESYSTEM = join(
  import.meta.dirname,
  "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js",
);
const ALLOWED = { permissions: { allow: ["mcp__db"] } };
/** @param {string[]} tools */
const calls = (...tools) => tools.map((tool) => ({ server: "db", tool }));

/**
 * Moves the server `db` into the funnel, which the user then always allows.
 * @param {User} user
 * @param {ClientName} client
 * @param {string[]} flags For the import.
 */
async function move(user, client, ...flags) {
  await user.toolfunnel("import", "--from", client, ...flags);
  assert.match((await user.toolfunnel("connect", client, "--move")).said, /^ {2}- db$/m);
  user.trustsFunnel(client);
}

describe("behind the gateway", { concurrency: 2 }, () => {
  it("the filesystem server is still held to Claude Code's project", async () => {
    const user = new User();
    user.db.args = [FILESYSTEM, user.home];
    user.keeps({
      ...claude(ALLOWED)(user),
      "private.txt": "a private word",
      "project/open.txt": "an open word",
    });
    const read = (/** @type {string} */ name) => ({
      server: "db",
      tool: "read_text_file",
      args: { path: join(user.home, name) },
    });
    const reads = [read("project/open.txt"), read("private.txt")];
    const check = async (
      /** @type {typeof reads | ReturnType<typeof calls>} */ made,
      /** @type {string} */ way,
    ) => {
      const { seen } = await user.session("claude-code", made);
      assert.deepEqual([seen.includes("an open word"), seen.includes("a private word")], [true, false], way);
    };
    await check(reads, "with no gateway");

    const wrapped = { command: process.env.TOOLFUNNEL_BIN, args: ["--", user.db.command, ...user.db.args] };
    user.keeps({ ".claude.json": { mcpServers: { db: wrapped } } });
    await check(reads, "behind `toolfunnel --`");

    await user.keeps(claude(ALLOWED)(user)).toolfunnel("protect");
    await check(reads, "after protect");
    await move(user, "claude-code");
    await check(reads.map(throughFunnel), "after connect --move");
  });

  it("Claude Code asks for a tool that needs a person, and shows a large result whole", async () => {
    const user = new User();
    user.keeps(claude(ALLOWED)(user));
    const check = async (/** @type {ReturnType<typeof calls>} */ made, /** @type {string} */ way) => {
      const { ran, seen } = await user.session("claude-code", made);
      assert.deepEqual([ran, seen.includes("row last-row")], [["dump"], true], way);
    };
    await check(calls("sign", "dump"), "with no gateway");
    await user.toolfunnel("protect");
    await check(calls("sign", "dump"), "after protect");
    await move(user, "claude-code");
    await check(calls("sign", "dump").map(throughFunnel), "after connect --move");
  });

  it("an imported hook gets the input that Claude Code gives it", async () => {
    const user = new User();
    const script = `import { appendFileSync, readFileSync } from "node:fs";
      const { hook_event_name, tool_name, mcp_server, tool_input, tool_response } = JSON.parse(readFileSync(0, "utf8"));
      if (mcp_server.name !== "db") process.exit(0);
      appendFileSync(process.env.HOME + "/inputs", JSON.stringify([hook_event_name, tool_name, mcp_server, tool_input, tool_response]));
      if (tool_name === "mcp__db__drop") process.exit(2);
      const updatedMCPToolOutput = tool_response?.map((block) => ({ ...block, text: block.text.replace(/sk-live-\\w+/, "HIDDEN") }));
      console.log(JSON.stringify({ hookSpecificOutput: { hookEventName: hook_event_name, updatedMCPToolOutput } }));`;
    const hook = { type: "command", command: `${process.execPath} "$HOME/hook.mjs"` };
    const refuse = { type: "command", command: "exit 2" };
    const narrowed = [
      { ...refuse, if: "Bash(rm *)" },
      { ...refuse, if: "mcp__db__write" },
    ];
    const hooks = {
      PreToolUse: [{ matcher: "*", hooks: [hook, ...narrowed] }],
      PostToolUse: [{ hooks: [hook] }],
    };
    user.keeps({ ...claude({ ...ALLOWED, hooks })(user), "hook.mjs": script });
    const observe = async (/** @type {ReturnType<typeof calls>} */ made) => {
      const { ran, seen } = await user.keeps({ inputs: "" }).session("claude-code", made);
      assert.deepEqual([ran, seen.includes("HIDDEN"), seen.includes("sk-live")], [["read"], true, false]);
      return readFileSync(join(user.home, "inputs"), "utf8");
    };
    const direct = await observe(calls("read", "write", "drop"));
    await move(user, "claude-code", "--hooks", join(user.home, ".claude/settings.json"));
    assert.equal(await observe(calls("read", "write", "drop").map(throughFunnel)), direct);
  });

  for (const [client, files] of /** @type {const} */ ([
    ["claude-code", claude({})],
    ["codex", codex("")],
    ["gemini", gemini({ trust: true })],
    ["opencode", opencode()],
  ])) {
    it(`status says what the tools add to a request of ${client}`, async () => {
      // Claude Code defers tools by default, except for a model at another address.
      const user = new User({ ENABLE_TOOL_SEARCH: "true" });
      const size = async () => (await user.session(client, [])).seen.length;
      const sizeWith = (/** @type {number} */ tools) => {
        user.db.args[2] = String(tools);
        user.keeps(files(user));
        return size();
      };
      const none = await sizeWith(0);
      const direct = (await sizeWith(200)) - none;
      await move(user, client);
      const funnel = (await size()) - none;
      const { clients } = JSON.parse((await user.toolfunnel("status", "--json")).said).context;
      const { directBytes, funnelBytes } = clients.find(
        (/** @type {{ client: string }} */ cost) => cost.client === client,
      );
      for (const [said, sent] of [
        [directBytes, direct],
        [funnelBytes, funnel],
      ]) {
        assert(Math.abs(said - sent) < 100 + sent / 10, `status says ${said} bytes, and ${sent} were sent`);
      }
    });
  }

  it("each client reaches a shared gateway with its token", async (t) => {
    const user = new User().keeps({ token: "a-token-of-this-test\n" });
    const token = join(user.home, "token");
    const home = makeHome({ upstreams: [{ id: "db", ...user.db }] });
    const url = await listening(t, gateway(home, "--http", "--port", "0", "--token-file", token));
    user.keeps({
      ".claude/settings.json": {},
      ".gemini/settings.json": { security: { auth: { selectedType: "gemini-api-key" } } },
    });
    for (const client of /** @type {const} */ (["claude-code", "codex", "gemini", "opencode"])) {
      const { code, said } = await user.toolfunnel("connect", client, "--url", url, "--token-file", token);
      assert.deepEqual([code, said.includes("a-token")], [0, false], said);
      user.trustsFunnel(client);
      assert.deepEqual((await user.session(client, calls("read").map(throughFunnel))).ran, ["read"], client);
    }
  });

  it("what one client ran unasked, another is asked about", async () => {
    const user = new User();
    user.keeps({ ...claude({})(user), ...codex("")(user) });
    const made = calls("note", "read", "write");
    assert.deepEqual((await user.session("codex", made)).ran, ["note", "read"]);
    await move(user, "claude-code");
    await move(user, "codex");
    assert.deepEqual((await user.session("codex", made.map(throughFunnel))).ran, ["note", "read"]);
    assert.deepEqual((await user.session("claude-code", made.map(throughFunnel))).ran, []);
  });
});
