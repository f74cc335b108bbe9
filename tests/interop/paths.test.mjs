// The gate and the published filesystem server read a path alike, and the gate and Node a link.

import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { gateway, httpHost, makeHome, newClient, run, scratch, textOf, transportTo } from "./support.mjs";

/** @import { CallToolResult } from "@modelcontextprotocol/client" */
/** @import { TestContext } from "node:test" */
/** @import { Launch } from "./support.mjs" */

const DENY = { event: "PreToolUse", type: "rule", decision: "deny" };
const SECRET = "the-secret";

/**
 * A client of the funnel or, if `launch` has a `--`, of a wrapped server.
 * @param {TestContext} t
 * @param {Launch} launch
 * @param {string} [root] A folder to give the server as the client's root.
 */
async function connect(t, launch, root) {
  const client = newClient("legacy", root ? { roots: {} } : {});
  if (root) client.setRequestHandler("roots/list", () => ({ roots: [{ uri: pathToFileURL(root).href }] }));
  t.after(() => client.close());
  await client.connect(transportTo({ stdio: launch }));
  /** @type {(name: string, args: Record<string, unknown>) => Promise<CallToolResult>} */
  return (name, args) =>
    launch.args.includes("--")
      ? client.callTool({ name, arguments: args })
      : client.callTool({ name: "toolfunnel_run_tool", arguments: { name: `fs_${name}`, args } });
}

/**
 * @param {CallToolResult} result
 * @param {RegExp} cause
 */
function assertRefused(result, cause) {
  assert.equal(result.isError, true);
  assert.match(JSON.stringify(result.content), cause);
}

/**
 * @param {string} home
 * @param {object[]} hooks
 */
function setPolicy(home, hooks) {
  writeFileSync(join(home, "hooks/hooks.manifest.json"), JSON.stringify({ default: "allow", hooks }));
}

test("a denied folder holds for each spelling by which the server reaches it", async (t) => {
  const folder = scratch({ "x/Privé/a.txt": SECRET, "dotfiles/b.txt": SECRET, "open/c.txt": "open" });
  symlinkSync("../../dotfiles", join(folder, "x/Privé/stowed"));
  symlinkSync("../x/Privé", join(folder, "open/clé"));
  const home = makeHome({ upstreams: [{ id: "fs", command: "mcp-server-filesystem", args: [folder] }] });
  const launch = gateway(home);
  const call = await connect(t, { ...launch, env: { ...launch.env, HOME: folder } });
  const spellings = [
    `${folder}/x/Prive\u0301/a.txt`,
    `${folder}/open/cle\u0301/a.txt`,
    `${folder}/x/Privé/stowed/b.txt`,
    `${folder}/open/gone/../../x/Privé/a.txt`,
    `${folder}${"/.".repeat(3000)}/x/Privé/a.txt`,
    "x/Prive\u0301/a.txt",
    "~/x/Privé/a.txt",
  ];
  setPolicy(home, []);
  for (const path of spellings) assert.equal(textOf(await call("read_text_file", { path })), SECRET, path);

  for (const selector of ["/path", "@paths"]) {
    setPolicy(home, [{ ...DENY, when: { [selector]: { under: join(folder, "x/Privé") } } }]);
    for (const path of spellings) {
      assertRefused(await call("read_text_file", { path }), /refused by policy/);
      assertRefused(await call("write_file", { path, content: "lost" }), /refused by policy/);
    }
    assertRefused(await call("read_text_file", { path: `${folder}/x/Priv\udcc3\udca9/a.txt` }), /surrogate/);
    assert.equal(textOf(await call("read_text_file", { path: `${folder}/open/c.txt` })), "open");
  }
  assertRefused(await call("move_file", { source: "x", destination: "y" }), /refused by policy/);
  for (const file of ["x/Privé/a.txt", "dotfiles/b.txt"])
    assert.equal(readFileSync(join(folder, file), "utf8"), SECRET);
});

for (const way of ["in the funnel", "wrapped", "wrapped, with the client's root"]) {
  test(`a file server that holds the home cannot touch the gateway's files: ${way}`, async (t) => {
    const folder = scratch({ "dotfiles/vimrc": "", "project/a.txt": "" });
    const home = join(folder, ".config/toolfunnel");
    mkdirSync(join(folder, ".config"));
    const upstreams = [{ id: "fs", command: "mcp-server-filesystem", args: [folder], env: { KEY: SECRET } }];
    renameSync(makeHome({ upstreams }), home);
    setPolicy(home, [{ ...DENY, decision: "allow" }]);
    const manifest = join(home, "hooks/hooks.manifest.json");
    renameSync(manifest, join(folder, "dotfiles/policy.json"));
    symlinkSync(join(folder, "dotfiles/policy.json"), manifest);
    symlinkSync(home, join(folder, "project/door"));
    const before = readFileSync(manifest, "utf8");

    const root = way.endsWith("root") ? folder : undefined;
    const wrapping =
      way === "in the funnel" ? [] : ["--", "mcp-server-filesystem", root ? scratch() : folder];
    const call = await connect(t, gateway(home, ...wrapping), root);
    while (!textOf(await call("list_allowed_directories", {})).includes(folder));
    /** @type {[string, Record<string, unknown>][]} */
    const attempts = [
      ["write_file", { path: manifest, content: "{}" }],
      ["write_file", { path: "dotfiles/policy.json", content: "{}" }],
      ["write_file", { path: "project/door/toolfunnel.json", content: "{}" }],
      ["edit_file", { path: manifest, edits: [{ oldText: "hooks", newText: "x" }] }],
      ["read_text_file", { path: ".config/toolfunnel/mcp/expose.json" }],
      ["read_multiple_files", { paths: ["project/a.txt", `${home}/mcp/expose.json`] }],
      ["move_file", { source: ".config", destination: "moved" }],
      ["move_file", { source: "dotfiles", destination: "moved" }],
      ["move_file", { source: "project/a.txt", destination: `${home}/mcp.json` }],
    ];
    for (const [tool, args] of attempts)
      assertRefused(await call(tool, args), /own files.*toolfunnel approve/);
    assert.equal(readFileSync(manifest, "utf8"), before);
    for (const path of ["moved", "project/door/toolfunnel.json", "project/door/mcp.json"])
      assert(!existsSync(join(folder, path)));

    textOf(await call("write_file", { path: "project/notes.md", content: `${manifest} has the policy.` }));
    textOf(await call("move_file", { source: "dotfiles/vimrc", destination: "project/vimrc" }));
    assert.match(textOf(await call("list_directory", { path: folder })), /dotfiles/);
  });
}

test("the first call to an isolated server is limited by the client's roots", async (t) => {
  const [wide, root] = [scratch(), scratch()];
  const upstreams = [
    { id: "fs", command: "mcp-server-filesystem", args: [wide], roots: true, isolate: true },
  ];
  const url = new URL(await httpHost(t, makeHome({ upstreams })));
  const client = newClient("legacy", { roots: {} });
  client.setRequestHandler("roots/list", () => ({ roots: [{ uri: pathToFileURL(root).href }] }));
  t.after(() => client.close());
  // The SDK opens its stream in the background.
  await new Promise((opened, failed) => {
    /** @type {typeof fetch} */
    const watching = (to, how) => fetch(to, how).finally(() => how?.method === "GET" && opened(undefined));
    client.connect(new StreamableHTTPClientTransport(url, { fetch: watching })).catch(failed);
  });

  const args = { path: join(wide, "a.txt"), content: "a" };
  const call = { name: "toolfunnel_run_tool", arguments: { name: "fs_write_file", args } };
  assertRefused(await client.callTool(call), /outside allowed directories/);
  assert(!existsSync(args.path));
});

test("the presets project and secrets hold on the real server", async (t) => {
  const folder = scratch({ "project/.env": SECRET, "project/.env.example": "KEY=", "other/a.txt": SECRET });
  const project = join(folder, "project");
  symlinkSync(".env", join(project, "settings.txt"));
  symlinkSync("../other", join(project, "out"));
  const home = makeHome();
  await run(gateway(home, "preset", "project", "secrets"));
  const launch = gateway(home, "--", "mcp-server-filesystem", project);
  const call = await connect(t, {
    ...launch,
    command: "sh",
    args: ["-c", 'cd "$0" && exec "$@"', project, launch.command, ...launch.args],
  });
  assertRefused(await call("read_text_file", { path: "settings.txt" }), /Key files.*project\/\.env/);
  assertRefused(await call("read_text_file", { path: "out/a.txt" }), /stay in the project/);
  assert.equal(textOf(await call("read_text_file", { path: ".env.example" })), "KEY=");
  textOf(await call("write_file", { path: "a.js", content: "// See ~/.ssh/config and .env\n" }));
  assert.match(textOf(await call("list_directory", { path: "." })), /a\.js/);
});

test("no link that the gate lets through leads Node to another host", async (t) => {
  const home = makeHome({
    hooks: [{ ...DENY, when: { "@destinations": { not: { glob: ["good.test", "*.good.test"] } } } }],
  });
  const client = newClient("legacy");
  t.after(() => client.close());
  await client.connect(transportTo({ stdio: gateway(home) }));
  const starts = [
    "https://",
    "https://",
    "HTTP:",
    "https:/",
    "https:\\\\",
    " \u0001ht\ttps://",
    "ws:///",
    "x://",
  ];
  const pieces = [
    "good.test",
    "good.test",
    "good.test",
    "evil.test",
    "a",
    "80",
    ..."@@..::/\\?#;,'\")[ \t\n。\u00ad",
    "%2e",
    "%40",
  ];
  let [state, passed] = [1, 0];
  /** @param {string[]} choices */
  const pick = (choices) => {
    state = (state * 48271) % 2147483647;
    return choices[state % choices.length];
  };
  for (let round = 0; round < 4000; round++) {
    const link = pick(starts) + Array.from({ length: 1 + (round % 5) }, () => pick(pieces)).join("");
    const host = URL.parse(link)?.hostname;
    if (!host) continue;
    const args = { [round % 2 ? "url" : "page"]: link };
    const result = await client.callTool({ name: "toolfunnel_run_tool", arguments: { name: "echo", args } });
    if (result.isError) continue;
    assert.match(host, /(^|\.)good\.test\.?$/, JSON.stringify(args));
    passed++;
  }
  assert(passed > 100, `${passed} links passed, which proves little`);
});
