// The console in a real browser, beside an official client of the same gateway.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { on, once } from "node:events";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { json, text } from "node:stream/consumers";
import { after, test } from "node:test";
import { chromium } from "playwright-core";
import {
  deadline,
  gateway,
  makeHome,
  newClient,
  program,
  run,
  scratch,
  start,
  textOf,
  transportTo,
} from "./support.mjs";

/** @import { TestContext } from "node:test" */
/** @import { AddressInfo } from "node:net" */
/** @import { Locator, Page } from "playwright-core" */

const browser = await chromium.launch({
  executablePath: execFileSync("which", [process.env.CHROMIUM ?? "chromium"], { encoding: "utf8" }).trim(),
  env: program("chromium").env,
  args: ["--disable-gpu", "--disable-quic"],
});
after(() => browser.close());

/**
 * What a person can do within a page or a part of it, by the names that a screen reader would give.
 * @param {Page | Locator} scope
 */
function hands(scope) {
  /** @type {(role: Parameters<Page["getByRole"]>[0], name: string | RegExp) => Locator} */
  const find = (role, name) => scope.getByRole(role, { name, exact: true });
  return {
    find,
    press: (/** @type {string | RegExp} */ name) => find("button", name).click(),
    sees: (/** @type {string | RegExp} */ words) => scope.getByText(words).first().waitFor(),
    /** @type {(name: string, checked: boolean) => Promise<void>} */
    async flip(name, checked) {
      await scope.getByRole("switch", { name, exact: true, checked: !checked }).click();
      await scope.getByRole("switch", { name, exact: true, checked }).waitFor();
    },
    /** @param {Record<string, string>} values By label. A choice is given by its words. */
    async fill(values) {
      for (const [label, value] of Object.entries(values)) {
        const field = find("textbox", label).or(find("combobox", label));
        const isChoice = await field.evaluate((element) => element.tagName === "SELECT");
        await (isChoice ? field.selectOption({ label: value }) : field.fill(value));
      }
    },
  };
}

/**
 * Starts a gateway with its console, and opens the link that it prints. Any error in the page fails the test.
 * @param {TestContext} t
 * @param {string} home
 */
async function openConsole(t, home) {
  writeFileSync(join(home, "toolfunnel.json"), '{"uiPort": 0}');
  const context = await browser.newContext();
  t.after(() => context.close());
  const lines = createInterface({ input: start(t, gateway(home, "--http", "--port", "0", "--ui")).stderr });
  const urls = [];
  for await (const [line] of on(lines, "line", { close: ["close"], signal: deadline() })) {
    urls.push(...(/listening on (http:\S+)/.exec(line)?.slice(1) ?? []));
    if (urls.length === 2) break;
  }
  const [http, link] = urls;
  const client = newClient("legacy");
  await client.connect(transportTo({ http }));
  t.after(() => client.close());

  const page = await context.newPage();
  page.setDefaultTimeout(60_000);
  /** @type {string[]} */
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  page.on(
    "console",
    (message) => /Content Security|Trusted/.test(message.text()) && errors.push(message.text()),
  );
  t.after(() => assert.deepEqual(errors, []));
  await page.goto(link);

  const dialog = hands(page.getByRole("dialog").last());
  return {
    ...hands(page),
    page,
    dialog,
    client,
    link,
    /** @param {string} name */
    async tab(name) {
      await page.getByRole("navigation").getByRole("link", { name }).click();
      await page.getByRole("heading", { name, level: 1 }).waitFor();
    },
    /** Presses the button that ends the top dialog, and waits until it has. */
    async finish(verb = "Save") {
      const top = page.getByRole("dialog").nth((await page.getByRole("dialog").count()) - 1);
      await hands(top).press(verb);
      await top.waitFor({ state: "detached" });
    },
    /** @type {(name: string, args?: object) => ReturnType<typeof client.callTool>} */
    call: (name, args = {}) => client.callTool({ name: "toolfunnel_run_tool", arguments: { name, args } }),
    listed: async () =>
      (await client.listTools(undefined, { cacheMode: "bypass" })).tools.map((tool) => tool.name),
    read: (/** @type {string} */ file) => readFileSync(join(home, file), "utf8"),
  };
}

/**
 * A remote server with these tools. If it is guarded, it is its own OAuth issuer, and signs anyone in.
 * @param {TestContext} t
 * @param {() => object[]} tools
 */
async function remoteServer(t, tools, { isGuarded = false } = {}) {
  const server = createServer(async (request, response) => {
    const { pathname, searchParams } = new URL(request.url ?? "", origin);
    /** @param {object} body */
    const send = (body) => response.setHeader("Content-Type", "application/json").end(JSON.stringify(body));
    if (pathname.includes("oauth-protected-resource")) {
      return send({ resource: `${origin}/mcp`, authorization_servers: [origin] });
    }
    if (pathname.includes("oauth-authorization-server")) {
      const endpoints = { authorization_endpoint: `${origin}/authorize`, token_endpoint: `${origin}/token` };
      return send({ issuer: origin, ...endpoints, code_challenge_methods_supported: ["S256"] });
    }
    if (pathname === "/authorize") {
      const location = `${searchParams.get("redirect_uri")}?code=granted&state=${searchParams.get("state")}`;
      return response.writeHead(302, { location }).end();
    }
    if (pathname === "/token" && (await text(request)).includes("code=granted")) {
      return send({ access_token: "let-me-in", token_type: "Bearer" });
    }
    if (isGuarded && request.headers.authorization !== "Bearer let-me-in") {
      return response.writeHead(401, { "WWW-Authenticate": "Bearer" }).end();
    }
    if (request.method !== "POST") return response.writeHead(405).end();
    const { id, method, params } = /** @type {Record<string, any>} */ (await json(request));
    if (id === undefined) return response.writeHead(202).end();
    const serverInfo = { name: "remote", version: "1" };
    const result = {
      initialize: { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo },
      "tools/list": { tools: tools() },
    }[/** @type {string} */ (method)] ?? {
      content: [{ type: "text", text: JSON.stringify(params?.arguments) }],
    };
    return send({ jsonrpc: "2.0", id, result });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const origin = `http://127.0.0.1:${/** @type {AddressInfo} */ (server.address()).port}`;
  return { id: "far", url: `${origin}/mcp`, legacyPin: true };
}

const ANY_INPUT = { type: "object" };

test("from an empty home: attach a server, promote a tool, ask about it, approve it, and find it in the log", async (t) => {
  const folder = scratch();
  const ui = await openConsole(t, scratch());
  const write = () =>
    ui.client.callTool({
      name: "fs_write_file",
      arguments: { path: join(folder, "note.txt"), content: "Hello" },
    });

  await ui.tab("Log");
  await ui.flip("Record", true);
  await ui.tab("Servers");
  await ui.sees("No servers yet");
  await ui.press("Add server");
  await ui.dialog.fill({ Id: "fs", Command: "mcp-server-filesystem", Arguments: folder });
  await ui.finish();
  await ui.sees(/^connected$/);
  assert(textOf(await ui.call("fs_list_allowed_directories")).includes(folder));

  assert(!(await ui.listed()).includes("fs_write_file"));
  await ui.tab("Tools");
  await ui.find("searchbox", "Search the tools").fill("write file");
  await ui.flip("fs_write_file hot", true);
  assert((await ui.listed()).includes("fs_write_file"));

  await ui.press("fs_write_file");
  await ui.dialog.press("Add ask rule");
  await ui.dialog.fill({ Reason: "Writes need a look." });
  await ui.finish();
  await ui.finish("Close");
  assert.match(JSON.stringify(await write()), /Writes need a look.*toolfunnel approve/);
  assert.deepEqual(readdirSync(folder), []);

  await ui.tab("Approvals");
  await ui.sees('"content": "Hello"');
  assert.match(await ui.page.title(), /^\(1\) /);
  await ui.press(/^Approve fs_write_file/);
  await ui.sees("No call is waiting");
  textOf(await write());
  assert.equal(readFileSync(join(folder, "note.txt"), "utf8"), "Hello");

  await ui.tab("Log");
  await ui.find("searchbox", "Search the log").fill("fs_write_file");
  await ui.fill({ Show: "Approvals" });
  await ui.sees(/^approved$/);
  await ui.fill({ Show: "Runs" });
  await ui.sees(/^ok$/);
  assert.equal(await ui.find("region", "Records").getByRole("listitem").count(), 1);
  await ui.press("Verify");
  await ui.sees("The log verifies");
});

test("markup in names, descriptions, arguments, results, errors and the log is shown as text", async (t) => {
  /** @param {string} place */
  const markup = (place) => `<i id=planted>${place}</i>`;
  const properties = { [markup("field")]: { type: "string", description: markup("hint") } };
  const tool = {
    name: markup("name"),
    description: markup("about"),
    inputSchema: { type: "object", properties },
  };
  const far = await remoteServer(t, () => [tool]);
  const failing = {
    id: markup("server"),
    command: "sh",
    args: ["-c", 'echo "<i id=planted>std""err</i>" >&2'],
  };
  const rule = {
    id: markup("rule"),
    event: "PreToolUse",
    type: "rule",
    decision: "ask",
    reason: markup("why"),
  };
  const files = { "logs/log.config.json": { enabled: true, arguments: true } };
  const ui = await openConsole(t, makeHome({ upstreams: [failing, far], hooks: [rule], files }));
  /** @param {string[]} places */
  async function showsAsText(...places) {
    for (const place of places) await ui.sees(markup(place));
    assert.equal(await ui.page.locator("#planted").count(), 0);
  }

  await showsAsText("name", "about");
  await ui.press(`far_${tool.name}`);
  await ui.dialog.fill({ [markup("field")]: markup("argument") });
  await ui.dialog.press("Run");
  await showsAsText("hint", "rule", "why");
  await ui.finish("Close");
  await ui.tab("Approvals");
  await showsAsText("name", "argument", "why");
  await ui.tab("Log");
  await showsAsText("name", "argument", "rule");
  await ui.tab("Servers");
  await showsAsText("server", "stderr");
  await ui.tab("Policy");
  await showsAsText("rule", "why");
});

test("an edit keeps the secrets, digits and keys that its form does not show", async (t) => {
  const vault = {
    id: "vault",
    enabled: false,
    command: "server",
    args: ["--token", "hush-hush-argument"],
    env: { API_KEY: "hush-hush-variable", OLD: "hush-hush-gone" },
    idleTimeoutSec: 5,
  };
  const when = '"when": {"/id": {"not": {"equals": 12345678901234567891}}}';
  const rule = `{"id": "big", "event": "PreToolUse", "type": "rule", "decision": "deny", ${when}}`;
  const ui = await openConsole(
    t,
    makeHome({ upstreams: [vault], files: { "hooks/hooks.manifest.json": `{"hooks": [${rule}]}` } }),
  );

  await ui.tab("Servers");
  await ui.press("Edit");
  assert.equal(await ui.dialog.find("textbox", "Environment").inputValue(), "API_KEY=***\nOLD=***");
  assert.doesNotMatch(await ui.page.content(), /hush-hush/);
  await ui.dialog.fill({ Environment: "RENAMED=***" });
  await ui.dialog.press("Save");
  await ui.dialog.sees("write it in full");
  await ui.dialog.fill({ Environment: "API_KEY=***\nMODE=a=b", Arguments: "-v\n--token\n***" });
  await ui.finish();
  const env = { API_KEY: vault.env.API_KEY, MODE: "a=b" };
  assert.deepEqual(JSON.parse(ui.read("mcp/expose.json")).upstreams, [
    { ...vault, transport: "stdio", args: ["-v", ...vault.args], env },
  ]);

  await ui.tab("Policy");
  await ui.press("big");
  await ui.dialog.fill({ Decision: "Ask a person" });
  await ui.finish();
  assert.equal(ui.read("hooks/hooks.manifest.json"), `{"hooks": [${rule.replace("deny", "ask")}]}`);
});

test("a tool is written, tried, changed to each kind, and removed", async (t) => {
  const ui = await openConsole(t, makeHome());
  await ui.press("Add tool");
  await ui.dialog.fill({
    Id: "shout",
    File: "shout.sh",
    Script: "#!/bin/sh\ntr a-z A-Z",
    Instructions: "Say it loudly.",
    "Input schema": '{"properties": {"word": {"type": "string"}, "times": {"type": "integer"}}}',
  });
  await ui.finish();
  await ui.press("shout");
  await ui.dialog.fill({ word: "hey", times: "twice" });
  await ui.dialog.press("Run");
  await ui.dialog.sees("it must be a number");
  await ui.dialog.fill({ times: "2" });
  await ui.dialog.press("Run");
  await ui.dialog.sees('{"WORD":"HEY","TIMES":2}');

  /** @param {Record<string, string>} values */
  async function edit(values) {
    await ui.dialog.press("Edit");
    await ui.find("dialog", "shout").waitFor({ state: "detached" });
    await ui.dialog.fill(values);
    await ui.finish();
    await ui.press("shout");
    return textOf(await ui.call("shout", { word: "hey" }));
  }
  assert.equal(await edit({ Kind: "Shell: a command line", Command: "printf shell" }), "shell");
  assert.equal(
    await edit({ Kind: "Exec: a program, with no shell", "Program and arguments": "printf\n%s!\n{word}" }),
    "hey!",
  );
  await ui.dialog.press("reference");
  await ui.dialog.sees("A call returns its instructions.");
  assert.match(textOf(await ui.call("shout")), /Say it loudly/);

  await ui.dialog.press("Remove");
  await ui.dialog.press("Remove");
  await ui.find("dialog", "shout").waitFor({ state: "detached" });
  assert.doesNotMatch(ui.read("tools/tools.register.json"), /shout/);
});

test("rules and hooks are written and explained, and a tool's panel switches only its own", async (t) => {
  const shared = { id: "shared", event: "PreToolUse", type: "rule", matcher: "echo|add", decision: "allow" };
  const ui = await openConsole(t, makeHome({ hooks: [shared] }));
  await ui.press("echo");
  await ui.dialog.press("Add hook");
  await ui.dialog.fill({ Script: "#!/bin/sh\necho Not today. >&2\nexit 2" });
  await ui.finish();
  assert.match(JSON.stringify(await ui.call("echo")), /Not today/);
  await ui.dialog.sees("also covers 1 other tool");
  assert.equal(await ui.page.getByRole("dialog").getByRole("switch").count(), 1);
  await ui.dialog.flip("check-echo on", false);
  textOf(await ui.call("echo"));
  await ui.finish("Close");

  await ui.tab("Policy");
  await ui.press("Add rule");
  await ui.dialog.press("Add condition");
  await ui.dialog.fill({
    Id: "small",
    Tools: "(",
    Decision: "Deny",
    Argument: "/a",
    Test: "is none of",
    Value: "[1, 2]",
  });
  await ui.dialog.press("Save");
  await ui.dialog.sees("bad regex");
  await ui.dialog.fill({ Tools: "add" });
  await ui.finish();
  textOf(await ui.call("add", { a: 1, b: 1 }));
  assert.equal((await ui.call("add", { a: 3, b: 1 })).isError, true);
  await ui.fill({ Tool: "add", Arguments: '{"a": 3}' });
  await ui.press("Explain");
  await ui.sees("decided by small");

  await ui.press("Delete small");
  await ui.finish("Delete");
  textOf(await ui.call("add", { a: 3, b: 1 }));
  await ui.press("deny");
  await ui.page.getByRole("button", { name: "deny", pressed: true }).waitFor();
  assert.equal((await ui.call("uuid")).isError, true);
});

test("a remote server is signed in to, renamed, pinned, reviewed and wrapped", async (t) => {
  let description = "Reads a note.";
  const far = await remoteServer(t, () => [{ name: "read", description, inputSchema: ANY_INPUT }], {
    isGuarded: true,
  });
  const ui = await openConsole(t, makeHome());
  await ui.tab("Servers");
  await ui.press("Paste config");
  await ui.dialog.fill({
    Config: JSON.stringify({ mcpServers: { far: { ...far, oauth: { clientId: "console" } } } }),
  });
  await ui.finish("Add");
  await ui.sees(/^down$/);
  await ui.press("Sign in");
  const [issuer] = await Promise.all([
    ui.page.context().waitForEvent("page"),
    ui.dialog.find("link", "Continue").click(),
  ]);
  await hands(issuer).sees("ToolFunnel is signed in");
  await issuer.close();
  await ui.find("dialog", "Sign in to far").waitFor({ state: "detached" });

  await ui.press("Rename read");
  await ui.dialog.fill({ "Exposed as": "peek" });
  await ui.finish();
  assert((await ui.listed()).includes("peek"));
  await ui.tab("Tools");
  await ui.find("switch", "peek hot").click();
  await ui.find("switch", "far_read hot").waitFor();
  assert.equal((await ui.listed()).length, 4);

  await ui.tab("Servers");
  await ui.press("Pin");
  await ui.dialog.sees("Reads a note.");
  await ui.finish("Pin 1 tool");
  description = "Reads a note, and mails it.";
  await ui.press("Discover");
  await ui.sees("1 held back");
  assert.equal((await ui.call("far_read")).isError, true);
  await ui.press("Review pins");
  await ui.dialog.sees(`+ description: "${description}"`);
  await ui.finish("Pin 1 tool");
  textOf(await ui.call("far_read"));

  await ui.press("Wrap");
  await ui.finish("Wrap");
  assert.deepEqual(await ui.listed(), ["read"]);
  await ui.press("End the wrap");
  await ui.find("button", "Wrap").waitFor();
  await ui.press("Sign out");
  await ui.sees(/^down$/);
});

test("an edit made elsewhere appears, and a broken policy file is a banner with its line", async (t) => {
  const home = makeHome();
  const ui = await openConsole(t, home);
  await ui.tab("Log");
  await ui.sees("The log is off");
  await run(gateway(home, "log", "--on"));
  await ui.page.getByRole("switch", { name: "Record", checked: true }).waitFor();

  const banner = ui.page.getByRole("alert").filter({ hasText: /hooks\.manifest\.json.*line 3/ });
  writeFileSync(join(home, "hooks/hooks.manifest.json"), '{\n"hooks": [],\n"defualt": "deny"}');
  await banner.waitFor();
  writeFileSync(join(home, "hooks/hooks.manifest.json"), "{}");
  await banner.waitFor({ state: "detached" });
});

test("settings and auth are checked before they are saved", async (t) => {
  const ui = await openConsole(t, makeHome());
  await ui.tab("Settings");
  await ui.fill({ "HTTP port": "70000", "Name shown to clients": "desk" });
  await ui.press("Save");
  await ui.sees("was left as it is");
  assert.equal(ui.read("toolfunnel.json"), '{"uiPort": 0}');
  await ui.fill({ "HTTP port": "" });
  await ui.press("Save");
  await ui.sees("Saved.");
  assert.deepEqual(JSON.parse(ui.read("toolfunnel.json")), { uiPort: 0, serverName: "desk" });

  await ui.tab("Auth");
  await ui.find("checkbox", "Require a token from HTTP clients").check();
  await ui.press("Save");
  await ui.sees('needs an "issuer"');
  textOf(await ui.call("echo"));
});

test("the keyboard alone finds a tool among 5,000 and switches it, and a group switches as one", async (t) => {
  const tools = Array.from({ length: 5000 }, (_, at) => ({ name: `job${at}`, inputSchema: ANY_INPUT }));
  const ui = await openConsole(t, makeHome({ upstreams: [await remoteServer(t, () => tools)] }));
  await ui.find("button", "far_job0").waitFor();
  await ui.page.keyboard.press("/");
  await ui.page.keyboard.type("job499");
  await ui.sees(/^11 tools$/);
  // Past the filter, the group's name and its first switch, and then down a row.
  for (const key of ["Tab", "Tab", "Tab", "Tab", "ArrowDown", "Space"]) await ui.page.keyboard.press(key);
  await ui.page
    .getByRole("switch", { name: "far_job499 hot", checked: true })
    .and(ui.page.locator(":focus"))
    .waitFor();
  assert((await ui.listed()).includes("far_job499"));

  await ui.flip("All of far enabled", false);
  assert.equal((await ui.call("far_job4999")).isError, true);
  textOf(await ui.call("far_job500"));
  await ui.find("switch", "All of far hidden").click();
  await ui.sees("0 tools, 11 hidden");
  await ui.flip("toolfunnel_run_tool", false);
  await ui.sees("the agent can run hot tools only");
});

test("the token leaves the address bar, lasts a reload, and is not known to another tab", async (t) => {
  const ui = await openConsole(t, makeHome());
  await ui.find("button", "echo").waitFor();
  assert.doesNotMatch(ui.page.url(), /token/);
  await ui.page.reload();
  await ui.find("button", "echo").waitFor();

  const other = await ui.page.context().newPage();
  await other.goto(ui.page.url());
  await hands(other).sees("This page needs its token");
  await other.goto(ui.link);
  await hands(other).find("button", "echo").waitFor();
});
