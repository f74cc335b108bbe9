// The console's Policy tab.

import assert from "node:assert/strict";
import { test } from "node:test";
import { openConsole, rule } from "./console/page.mjs";
import { remoteServer } from "./console/remote.mjs";
import { makeHome, textOf } from "./support.mjs";

test("rules and hooks are written and explained, and a tool's panel switches only its own", async (t) => {
  const shared = { id: "shared", event: "PreToolUse", type: "rule", matcher: "echo|add", decision: "allow" };
  const ui = await openConsole(t, makeHome({ hooks: [shared] }), "Tools");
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

test("a hook shows only a script that runs", async (t) => {
  const astray = { id: "astray", event: "PreToolUse", command: "true", script: "scripts/astray.sh" };
  const ui = await openConsole(
    t,
    makeHome({ hooks: [astray], files: { "hooks/scripts/astray.sh": "exit 2" } }),
    "Policy",
  );
  await ui.press("astray");
  assert.equal(await ui.dialog.find("textbox", "Command").inputValue(), "true");
  assert(await ui.dialog.find("textbox", "Script").isHidden());
  await ui.dialog.fill({ Kind: "Run a script" });
  await ui.dialog.press("Save");
  await ui.dialog.sees("Script: this is required");
  await ui.page.getByText("More").click();
  await ui.dialog.fill({
    Script: "#!/bin/sh\necho Stopped. >&2; exit 2",
    "Command that runs the script": "true",
  });
  await ui.dialog.press("Save");
  await ui.dialog.sees("The script would never run");
  await ui.dialog.fill({ "Command that runs the script": "" });
  await ui.finish();
  assert.match(JSON.stringify(await ui.call("echo")), /Stopped/);
});

test("a rule that cannot work is warned of before and after saving, and its row hides nothing", async (t) => {
  const hooks = [
    rule("keys", { event: "PostToolUse", redact: ["sk-\\w+ "], subject: "ann", scope: "ops" }),
    { id: "exec", event: "PreToolUse", command: "true", args: ["--strict"] },
  ];
  const ui = await openConsole(t, makeHome({ hooks }), "Policy");
  for (const words of [
    'redacts ["sk-\\\\w+ "]',
    "for the subject ann",
    "with the scope ops",
    'runs true ["--strict"]',
  ])
    await ui.sees(words);
  await ui.page.getByRole("listitem").filter({ hasText: "redacts" }).getByText(/space/).waitFor();

  await ui.press("Add rule");
  await ui.dialog.press("Add condition");
  await ui.dialog.fill({
    Id: "vault",
    Decision: "Deny",
    Argument: "@paths",
    Test: "is under",
    Value: "/vault ",
  });
  await ui.dialog.sees('stray spaces in "/vault "');
  await ui.finish();
  await ui.sees('stray spaces in "/vault "');
});

test("a condition has the type that the tool's schema gives, and names are suggested", async (t) => {
  const properties = { room: { type: "string" }, floor: { type: "integer" } };
  const far = await remoteServer(t, () => [{ name: "open", inputSchema: { type: "object", properties } }]);
  const ui = await openConsole(t, makeHome({ upstreams: [far] }), "Tools");
  await ui.find("button", "far_open").waitFor();
  await ui.tab("Policy");
  for (const [Id, Argument, Test, Value] of [
    ["rooms", "/room", "equals", "123"],
    ["floors", "/floor", "is one of", "1, 2"],
  ]) {
    await ui.press("Add rule");
    await ui.dialog.fill({ Tools: "far_" });
    await ui.page.locator('dialog option[value="far_open"]').waitFor({ state: "attached" });
    await ui.dialog.press("Add condition");
    await ui.dialog.fill({ Id, Tools: "far_open", Decision: "Deny", Argument, Test, Value });
    await ui.finish();
  }
  textOf(await ui.call("far_open", { room: "124", floor: 3 }));
  assert.equal((await ui.call("far_open", { room: "123" })).isError, true);
  assert.equal((await ui.call("far_open", { floor: 2 })).isError, true);
});

test("an explanation goes when the policy changes", async (t) => {
  const ui = await openConsole(t, makeHome({ hooks: [rule("no", { decision: "deny" })] }), "Policy");
  await ui.fill({ Tool: "echo" });
  await ui.press("Explain");
  await ui.sees("decided by no");
  await ui.flip("no on", false);
  await ui.sees("Explain it again");
  assert.equal(await ui.page.getByText("decided by").count(), 0);
});

test("a preset is added, and a limit is written", async (t) => {
  const ui = await openConsole(t, makeHome(), "Policy");
  textOf(await ui.call("echo", { path: "/srv/.env" }));
  await ui.press("Add the preset secrets");
  await ui.find("region", "Presets").getByText("on", { exact: true }).waitFor();
  assert.equal((await ui.call("echo", { path: "/srv/.env" })).isError, true);

  await ui.press("Add rule");
  await ui.page.getByText("Only after a result, or past a limit").click();
  await ui.dialog.fill({
    Id: "few",
    Tools: "uuid",
    Decision: "Deny",
    "Past so many calls": "1",
    "Within so many seconds": "3600",
  });
  await ui.finish();
  await ui.sees("past 1 call in 1 hour");
  textOf(await ui.call("uuid"));
  assert.equal((await ui.call("uuid")).isError, true);
});
