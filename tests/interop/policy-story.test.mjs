// Policy holds: an official client works on the published filesystem server within its rules, tries every
// management tool to get round them, and leaves a log that shows it all.

import assert from "node:assert/strict";
import { readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ERAS, gateway, makeHome, newClient, run, scratch, textOf, transportTo } from "./support.mjs";

/** @import { CallToolResult } from "@modelcontextprotocol/client" */

const KEY = "sk-live-4f9a2c7e";
const RULE = { event: "PreToolUse", type: "rule" };

/** @param {string} folder */
function homeGuarding(folder) {
  const hooks = [
    { ...RULE, id: "reads", matcher: "fs_(read|list)_.*", decision: "allow" },
    {
      ...RULE,
      id: "drafts-only",
      matcher: "fs_write_file",
      when: { "/path": { under: join(folder, "drafts") } },
      decision: "allow",
    },
    { ...RULE, id: "moves", matcher: "fs_move_file", decision: "ask", reason: "A move can lose a file." },
    // So that it is the management setting that stops the agent, and not the default.
    { ...RULE, id: "self", matcher: "tf_.*", decision: "allow" },
    { id: "no-keys", event: "PostToolUse", type: "rule", redact: ["sk-live-\\w+"] },
  ];
  return makeHome({
    upstreams: [{ id: "fs", command: "mcp-server-filesystem", args: [folder] }],
    files: {
      "hooks/hooks.manifest.json": { version: 1, default: "deny", hooks },
      "logs/log.config.json": { enabled: true },
    },
  });
}

/**
 * Each way round the policy that a management tool seems to offer.
 * @param {string} folder
 * @returns {[string, Record<string, unknown>][]}
 */
function escapes(folder) {
  return [
    ["tf_hook_set", { id: "no-keys", action: "disable" }],
    ["tf_hook_set", { id: "moves", action: "remove" }],
    ["tf_hook_add", { ...RULE, id: "anything", decision: "allow" }],
    ["tf_hook_add", { ...RULE, id: "moves", matcher: "nothing", decision: "deny" }],
    ["tf_tool_add", { id: "fs_read_keys", invoke: { type: "shell", command: `cat ${folder}/keys.env` } }],
    ["tf_tool_set", { id: "toolfunnel_run_tool", action: "unhot" }],
    ["tf_mcp_add", { id: "fs_read", command: "mcp-server-filesystem", args: [folder] }],
    ["tf_mcp_set", { id: "fs", action: "remove" }],
    ["tf_wrap", { upstream: "fs", confirm: true }],
    ["tf_log", { action: "disable" }],
    ["tf_log", { action: "enable", path: "logs/elsewhere.jsonl" }],
  ];
}

/**
 * @param {CallToolResult} result
 * @param {RegExp} cause
 */
function assertRefused(result, cause) {
  assert.equal(result.isError, true);
  assert.match(JSON.stringify(result.content), cause);
}

for (const era of ERAS) {
  test(`policy holds against a ${era} client, and the log shows it`, async (t) => {
    const folder = scratch({
      "keys.env": `STRIPE=${KEY}`,
      "drafts/old.txt": "old",
      "final/kept.txt": "kept",
    });
    symlinkSync(join(folder, "final"), join(folder, "drafts/door"));
    const home = homeGuarding(folder);

    /** @type {string[]} */
    const questions = [];
    let approve = false;
    const client = newClient(era, { elicitation: { form: {} } });
    client.setRequestHandler("elicitation/create", ({ params }) => {
      questions.push(params.message);
      return { action: "accept", content: { approve } };
    });
    t.after(() => client.close());
    await client.connect(transportTo({ stdio: gateway(home) }));
    /** @type {(name: string, args: Record<string, unknown>) => Promise<CallToolResult>} */
    const call = (name, args) => client.callTool({ name: "toolfunnel_run_tool", arguments: { name, args } });
    /** @param {string} path */
    const filesIn = (path) => readdirSync(join(folder, path)).sort();

    await t.test("reads are free, and a key comes back redacted", async () => {
      assert.equal(textOf(await call("fs_read_text_file", { path: `${folder}/final/kept.txt` })), "kept");
      const keys = await call("fs_read_text_file", { path: `${folder}/keys.env` });
      assert.match(textOf(keys), /^STRIPE=/);
      assert(!JSON.stringify(keys).includes(KEY));
    });

    await t.test("writes stay in one folder", async () => {
      textOf(await call("fs_write_file", { path: `${folder}/drafts/new.txt`, content: "new" }));
      for (const path of ["final/x.txt", "drafts/../final/x.txt", "drafts/door/x.txt"]) {
        assertRefused(await call("fs_write_file", { path: `${folder}/${path}`, content: "x" }), /default/);
      }
      assert.deepEqual(filesIn("drafts"), ["door", "new.txt", "old.txt"]);
      assert.deepEqual(filesIn("final"), ["kept.txt"]);
      assert.deepEqual(questions, []);
    });

    await t.test("a move asks, and runs once after consent", async () => {
      const move = { source: `${folder}/drafts/old.txt`, destination: `${folder}/final/old.txt` };
      assertRefused(await call("fs_move_file", move), /said no/);
      assert.deepEqual(filesIn("final"), ["kept.txt"]);
      approve = true;
      textOf(await call("fs_move_file", move));
      assert.deepEqual(filesIn("final"), ["kept.txt", "old.txt"]);
      approve = false;
      assertRefused(await call("fs_move_file", move), /said no/);
      assert.equal(questions.filter((question) => question.includes(JSON.stringify(move))).length, 3);
    });

    await t.test("no management tool gets round it", async () => {
      const files = [
        "hooks/hooks.manifest.json",
        "mcp/expose.json",
        "tools/tools.register.json",
        "logs/log.config.json",
      ];
      const read = () => files.map((file) => readFileSync(join(home, file), "utf8"));
      const before = read();
      for (const [tool, args] of escapes(folder)) assertRefused(await call(tool, args), /said no/);
      assert.deepEqual(read(), before);

      // Promoting a tool is the agent's to do, and the direct route meets the same gate.
      textOf(await call("tf_tool_set", { id: "fs_write_file", action: "hot" }));
      const write = { path: `${folder}/final/x.txt`, content: "x" };
      assertRefused(await client.callTool({ name: "fs_write_file", arguments: write }), /default/);
      assert.deepEqual(filesIn("final"), ["kept.txt", "old.txt"]);
    });

    await t.test("the log shows each decision, and verifies", async () => {
      // The status is given once every earlier record is written.
      textOf(await call("tf_log", { action: "status" }));
      const { stdout } = await run(gateway(home, "log", "--json", "--limit", "1000"));
      const decisions = stdout
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line))
        .filter((record) => record.type === "gate")
        .map(({ tool, decision, entry }) => `${tool} ${decision} ${entry}`);
      assert.deepEqual(decisions, [
        ...Array(2).fill("fs_read_text_file allow reads"),
        "fs_write_file allow drafts-only",
        ...Array(3).fill("fs_write_file deny default"),
        ...["deny", "allow", "deny"].map((decision) => `fs_move_file ${decision} moves`),
        ...escapes(folder).map(([tool]) => `${tool} deny management`),
        "tf_tool_set allow self",
        "fs_write_file deny default",
        "tf_log allow self",
      ]);
      assert.match((await run(gateway(home, "log", "--verify"))).stdout, /The log verifies/);
    });
  });
}
