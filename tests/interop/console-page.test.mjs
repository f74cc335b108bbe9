// The console as a whole: a first visit, strangers' text, the keyboard, the token, and losing the gateway.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { hands, MANIFEST, openConsole, rule, startConsole } from "./console/page.mjs";
import { ANY_INPUT, remoteServer } from "./console/remote.mjs";
import { gateway, makeHome, run, scratch, textOf } from "./support.mjs";

test("from an empty home: attach a server, promote a tool, ask about it, approve it, and find it in the log", async (t) => {
  const folder = scratch();
  const ui = await openConsole(t, scratch(), "Log");
  const write = () =>
    ui.client.callTool({
      name: "fs_write_file",
      arguments: { path: join(folder, "note.txt"), content: "Hello" },
    });

  await ui.flip("Record", true);
  await ui.tab("Servers");
  await ui.sees("No servers yet");
  await ui.press("Add server");
  await ui.dialog.fill({ Id: "fs", Command: "mcp-server-filesystem", Arguments: folder });
  await ui.finish();
  await ui.sees(/^connected$/);
  await ui.find("region", "Sandbox").getByText(folder).waitFor();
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
  await ui.find("group", "Arguments").getByText("Hello").waitFor();
  await ui.page.waitForFunction(() => document.title.startsWith("(1) "));
  await ui.press(/^Approve once fs_write_file/);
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
  const asking = {
    id: markup("rule"),
    event: "PreToolUse",
    type: "rule",
    decision: "ask",
    reason: markup("why"),
  };
  const files = { "logs/log.config.json": { enabled: true, arguments: true } };
  const ui = await openConsole(t, makeHome({ upstreams: [failing, far], hooks: [asking], files }), "Tools");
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
  await ui.tab("Overview");
  await showsAsText("server", "name", "rule");
});

test("the keyboard alone finds a tool among 5,000 and switches it, and a group switches as one", async (t) => {
  const tools = Array.from({ length: 5000 }, (_, at) => ({ name: `job${at}`, inputSchema: ANY_INPUT }));
  const ui = await openConsole(t, makeHome({ upstreams: [await remoteServer(t, () => tools)] }), "Tools");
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
  const ui = await openConsole(t, makeHome(), "Tools");
  await ui.find("button", "echo").waitFor();
  assert.doesNotMatch(ui.page.url(), /token/);
  await ui.page.reload();
  await ui.find("button", "echo").waitFor();

  const other = await ui.page.context().newPage();
  await other.goto(ui.page.url());
  await hands(other).sees("This page needs its token");
  await other.goto(ui.link);
  await hands(other).sees("Latest refusals");
});

test("an edit made elsewhere appears, and a broken policy file is a banner with its line", async (t) => {
  const home = makeHome();
  const ui = await openConsole(t, home, "Log");
  await ui.sees("The log is off");
  await run(gateway(home, "log", "--on"));
  await ui.page.getByRole("switch", { name: "Record", checked: true }).waitFor();

  const banner = ui.page.getByRole("alert").filter({ hasText: /hooks\.manifest\.json.*line 3/ });
  writeFileSync(join(home, MANIFEST), '{\n"hooks": [],\n"defualt": "deny"}');
  await banner.waitFor();
  writeFileSync(join(home, MANIFEST), "{");
  await ui.tab("Policy");
  await ui.sees("The policy cannot be read");
  writeFileSync(join(home, MANIFEST), "{}");
  await ui.sees("No rules or hooks");
  await banner.waitFor({ state: "detached" });
});

test("a suspended or stopped gateway is named, and the next launch's link shows that launch's tools", async (t) => {
  const home = makeHome();
  const ui = await openConsole(t, home, "Tools");
  const silence = ui.page.getByRole("alert").filter({ hasText: "The gateway does not answer" });
  await ui.find("switch", "echo hot").waitFor();
  ui.child.kill("SIGSTOP");
  await silence.waitFor().finally(() => ui.child.kill("SIGCONT"));
  await silence.waitFor({ state: "detached" });

  ui.child.kill("SIGTERM");
  await once(ui.child, "exit");
  await ui.find("switch", "echo hot").click();
  await silence.nth(1).waitFor();
  writeFileSync(join(home, "tools/tools.state.json"), '{"echo": {"enabled": false}}');
  writeFileSync(join(home, "toolfunnel.json"), `{"uiPort": ${new URL(ui.link).port}}`);
  await ui.page.goto((await startConsole(t, gateway(home))).link);
  await ui.tab("Tools");
  await ui.page.getByRole("switch", { name: "echo enabled", checked: false }).waitFor();
  await silence.first().waitFor({ state: "detached" });
});

test("at 320 px every tab is in sight, and nothing is wider than the window", async (t) => {
  const far = await remoteServer(t, () => [{ name: "a_long_name_".repeat(8), inputSchema: ANY_INPUT }]);
  const files = { "logs/log.config.json": { enabled: true } };
  const ui = await openConsole(
    t,
    makeHome({ upstreams: [far], hooks: [rule("all", { decision: "ask" })], files }),
    "Tools",
  );
  await ui.call("echo", { text: "x".repeat(500) });
  await ui.page.setViewportSize({ width: 320, height: 640 });
  const signs = {
    Overview: "not pinned",
    Tools: "a_long",
    Servers: "a_long",
    Policy: "every tool",
    Approvals: "xxx",
    Log: "echo",
    Auth: "Issuer",
    Settings: "HTTP port",
  };
  for (const [name, sign] of Object.entries(signs)) {
    const box = await ui.page.getByRole("navigation").getByRole("link", { name }).boundingBox();
    assert(box && box.x >= 0 && box.x + box.width <= 320, name);
    await ui.tab(name);
    await ui.sees(sign);
    assert(await ui.page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), name);
  }
});

test("the log has dates, and is searched by the words that people use", async (t) => {
  const files = { "logs/log.config.json": { enabled: true } };
  const ui = await openConsole(
    t,
    makeHome({ hooks: [rule("no", { matcher: "add", decision: "deny" })], files }),
    "Log",
  );
  await ui.call("echo");
  await ui.call("add", { a: 1, b: 2 });
  await ui.sees(/^deny$/);
  await ui.find("searchbox", "Search the log").fill("refused");
  const [record, ...others] = await ui.find("region", "Records").getByRole("listitem").allTextContents();
  assert.match(record, /^\d+ \w+ \d{4}.*add/);
  assert.deepEqual(others, []);
});
