// The console saves what the person changed, and loses nobody's work.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { EXPOSE, MANIFEST, openConsole, rule } from "./console/page.mjs";
import { remoteServer } from "./console/remote.mjs";
import { gateway, makeHome, run, textOf } from "./support.mjs";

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
  const big = `{"id": "big", "event": "PreToolUse", "type": "rule", "decision": "deny", ${when}}`;
  const ui = await openConsole(
    t,
    makeHome({ upstreams: [vault], files: { "hooks/hooks.manifest.json": `{"hooks": [${big}]}` } }),
    "Servers",
  );

  await ui.press("Edit");
  assert.equal(await ui.dialog.find("textbox", "Environment").inputValue(), "API_KEY=***\nOLD=***");
  assert.doesNotMatch(await ui.page.content(), /hush-hush/);
  await ui.dialog.fill({ Environment: "RENAMED=***" });
  await ui.dialog.press("Save");
  await ui.dialog.sees("in full");
  await ui.dialog.fill({ Environment: "API_KEY=***\nMODE=a=b", Arguments: "-v\n--token\n***" });
  await ui.finish();
  const env = { API_KEY: vault.env.API_KEY, MODE: "a=b" };
  assert.deepEqual(JSON.parse(ui.read("mcp/expose.json")).upstreams, [
    { ...vault, args: ["-v", ...vault.args], env },
  ]);

  await ui.tab("Policy");
  await ui.press("big");
  await ui.dialog.fill({ Decision: "Ask a person" });
  await ui.finish();
  assert.equal(ui.read("hooks/hooks.manifest.json"), `{"hooks": [${big.replace("deny", "ask")}]}`);
});

test("settings and auth are checked before they are saved", async (t) => {
  const ui = await openConsole(t, makeHome(), "Settings");
  await ui.fill({ "HTTP port": "70000", "Name shown to clients": "desk" });
  await ui.press("Save");
  await ui.sees(/“HTTP port”: .* a whole number from 0 to 65535/);
  assert.equal(ui.read("toolfunnel.json"), '{"uiPort": 0}');
  await ui.page.getByText("Limits", { exact: true }).click();
  await ui.fill({ "HTTP port": "", "Largest HTTP head, in bytes": "128" });
  await ui.press("Save");
  await ui.sees("“Largest HTTP head, in bytes” must be at least 1024");
  await ui.fill({ "Largest HTTP head, in bytes": "" });
  await ui.press("Save");
  await ui.sees("Saved.");
  assert.deepEqual(JSON.parse(ui.read("toolfunnel.json")), { uiPort: 0, serverName: "desk" });

  await ui.tab("Auth");
  await ui.find("checkbox", "Require a token from HTTP clients").check();
  await ui.press("Save");
  await ui.sees("needs an “Issuer”");
  textOf(await ui.call("echo"));
});

test("a save leaves what changed elsewhere, and a conflict is overwritten only on request", async (t) => {
  const ui = await openConsole(
    t,
    makeHome({ hooks: [rule("one", { matcher: "echo", decision: "allow" })] }),
    "Policy",
  );
  const written = () => JSON.parse(ui.read(MANIFEST)).hooks[0];
  await ui.press("one");
  await ui.dialog.fill({ Reason: "Mine." });
  ui.editElsewhere(MANIFEST, ({ hooks }) => Object.assign(hooks[0], { decision: "deny" }));
  await ui.finish();
  assert.deepEqual(written(), rule("one", { matcher: "echo", decision: "deny", reason: "Mine." }));
  assert.equal((await ui.call("echo")).isError, true);
  await ui.find("button", "one").and(ui.page.locator(":focus")).waitFor();

  await ui.press("one");
  await ui.dialog.fill({ Decision: "Allow" });
  ui.editElsewhere(MANIFEST, ({ hooks }) => Object.assign(hooks[0], { decision: "ask", reason: "Theirs." }));
  await ui.dialog.press("Save");
  await ui.dialog.sees('“Decision” was changed elsewhere meanwhile, to "ask"');
  assert.equal(written().decision, "ask");
  await ui.finish("Overwrite it");
  assert.deepEqual([written().decision, written().reason], ["allow", "Theirs."]);
});

test("a save does not re-enable a server, put a script back or drop a limit", async (t) => {
  const far = await remoteServer(t, () => []);
  const tools = [{ id: "mine", invoke: { type: "script", path: "mine.sh" } }];
  const files = { "tools/tools.register.json": { tools }, "tools/scripts/mine.sh": "#!/bin/sh\necho old" };
  const home = makeHome({ upstreams: [far], files });
  const ui = await openConsole(t, home, "Servers");
  await ui.press("Edit");
  await ui.page.getByText("More").click();
  await ui.dialog.fill({ Description: "Mine." });
  await run(gateway(home, "disable", "far"));
  await ui.finish();
  assert.deepEqual(JSON.parse(ui.read(EXPOSE)).upstreams, [{ ...far, enabled: false, description: "Mine." }]);

  await ui.tab("Tools");
  await ui.press("mine");
  await ui.dialog.press("Edit");
  await ui.dialog.fill({ Summary: "Mine." });
  writeFileSync(join(home, "tools/scripts/mine.sh"), "#!/bin/sh\necho theirs");
  await ui.finish();
  assert.match(ui.read("tools/tools.register.json"), /Mine\./);
  assert.match(ui.read("tools/scripts/mine.sh"), /theirs/);

  await ui.tab("Settings");
  await ui.page.getByText("Limits", { exact: true }).click();
  await ui.fill({ "Most HTTP sessions": "5" });
  writeFileSync(join(home, "toolfunnel.json"), '{"limits": {/* Theirs. */ "processes": 3}}');
  await ui.press("Save");
  await ui.sees("Saved.");
  assert.match(ui.read("toolfunnel.json"), /Theirs.*"processes": 3,\s*"sessions": 5/s);
  assert.equal(await ui.find("textbox", "Most hooks and scripts at once").inputValue(), "3");
});

test("Escape asks before it discards what was typed", async (t) => {
  const ui = await openConsole(t, makeHome(), "Policy");
  await ui.press("Add hook");
  await ui.page.keyboard.press("Escape");
  await ui.find("dialog", "Add a hook").waitFor({ state: "detached" });

  await ui.press("Add hook");
  await ui.dialog.fill({ Script: "an hour of work" });
  for (const state of /** @type {const} */ (["visible", "detached", "visible", "detached"])) {
    await ui.page.keyboard.press("Escape");
    await ui.find("dialog", "Discard what you typed?").waitFor({ state });
  }
  assert.equal(await ui.dialog.find("textbox", "Script").inputValue(), "an hour of work");
  await ui.dialog.press("Close");
  await ui.finish("Discard");
  await ui.find("dialog", "Add a hook").waitFor({ state: "detached" });
});

test("a URL is corrected around its masked key, and one that is no URL is refused", async (t) => {
  const far = { id: "far", enabled: false, url: "http://127.0.0.1/mpc?key=hush-hush&team=hush-too" };
  const ui = await openConsole(t, makeHome({ upstreams: [far] }), "Servers");
  await ui.press("Edit");
  for (const [URL, fault] of [
    ["127.0.0.1/mcp", "“URL” is not a URL"],
    ["http://127.0.0.1/mcp?other=***", "in full"],
  ]) {
    await ui.dialog.fill({ URL });
    await ui.dialog.press("Save");
    await ui.dialog.sees(fault);
  }
  await ui.dialog.fill({ URL: "http://127.0.0.1/mcp?team=***&key=***" });
  await ui.finish();
  assert.equal(
    JSON.parse(ui.read(EXPOSE)).upstreams[0].url,
    "http://127.0.0.1/mcp?team=hush-too&key=hush-hush",
  );
});
