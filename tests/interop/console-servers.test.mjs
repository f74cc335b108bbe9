// The console's Servers tab.

import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { EXPOSE, hands, openConsole } from "./console/page.mjs";
import { ANY_INPUT, remoteServer } from "./console/remote.mjs";
import { gateway, makeHome, run, scratch, textOf } from "./support.mjs";

test("a remote server is signed in to, renamed, pinned, reviewed and wrapped", async (t) => {
  let description = "Reads a note.";
  const far = await remoteServer(t, () => [{ name: "read", description, inputSchema: ANY_INPUT }], {
    isGuarded: true,
  });
  const ui = await openConsole(t, makeHome(), "Servers");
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
  await ui.dialog.fill({ "New name": "peek" });
  await ui.finish("Rename and make hot");
  assert((await ui.listed()).includes("peek"));
  await ui.tab("Tools");
  await ui.find("switch", "peek hot").click();
  await ui.find("switch", "far_read hot").waitFor();
  assert.equal((await ui.listed()).length, 4);
  await ui.find("switch", "far_read hot").click();
  await ui.find("switch", "peek hot").waitFor();
  assert((await ui.listed()).includes("peek"));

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

test("a config is pasted in each form that READMEs give", async (t) => {
  const ui = await openConsole(t, makeHome(), "Servers");
  const server = '{"command": "server", "disabled": true}';
  for (const Config of [
    `"mcpServers": {"a": ${server}},`,
    `{"mcp": {"inputs": [], "servers": {"b": ${server}}}}`,
    `"c": ${server}`,
  ]) {
    await ui.press("Paste config");
    await ui.dialog.fill({ Config });
    await ui.finish("Add");
  }
  await ui.press("Paste config");
  await ui.dialog.fill({ Config: server });
  await ui.dialog.press("Add");
  await ui.dialog.sees("This is one server; fill in “Name”");
  await ui.dialog.fill({ Name: "d" });
  await ui.finish("Add");

  await ui.press("Paste config");
  await ui.dialog.fill({ Config: "claude mcp add e -e MODE=fast -- true -y 'two words'" });
  await ui.dialog.press("Add");
  await ui.find("dialog", "Paste a config").waitFor({ state: "detached" });
  await ui.finish();
  await ui.press("Add server");
  await ui.dialog.fill({ Id: "f", Command: "true --flag value" });
  await ui.finish();

  /** @type {Record<string, unknown>[]} */
  const added = JSON.parse(ui.read(EXPOSE)).upstreams;
  assert.deepEqual(
    added.map(({ id, sandbox }) => [id, sandbox]),
    [..."abcdef"].map((id) => [id, true]),
  );
  assert.deepEqual(
    added.slice(4).map(({ command, args, env }) => [command, args, env]),
    [
      ["true", ["-y", "two words"], { MODE: "fast" }],
      ["true", ["--flag", "value"], undefined],
    ],
  );
});

test("a server's switches are those of its tools, and its filter takes the names that the page shows", async (t) => {
  const far = await remoteServer(t, () => ["one", "two"].map((name) => ({ name, inputSchema: ANY_INPUT })));
  const files = { "tools/tools.state.json": { far_one: { hot: true }, far_two: { enabled: false } } };
  const ui = await openConsole(t, makeHome({ upstreams: [far], files }), "Servers");
  await ui.flip("one hot", false);
  assert(!(await ui.listed()).includes("far_one"));
  await ui.flip("two enabled", true);
  textOf(await ui.call("far_two"));

  await ui.press("Edit");
  await ui.page.getByText("More").click();
  await ui.dialog.fill({ "Serve only these tools": "far_three" });
  await ui.dialog.press("Save");
  await ui.dialog.sees("far has no tool far_three");
  await ui.dialog.fill({ "Serve only these tools": "far_one" });
  await ui.finish();
  textOf(await ui.call("far_one"));
  assert.equal((await ui.call("far_two")).isError, true);
});

test("a server that is down says so at its tools and before a wrap, and can be unpinned", async (t) => {
  const stop = join(scratch(), "stop");
  const flaky = {
    id: "flaky",
    command: "sh",
    args: ["-c", `test ! -e ${stop} && exec mcp-server-everything`],
  };
  const home = makeHome({ upstreams: [flaky] });
  await run(gateway(home, "pin", "flaky"));
  const ui = await openConsole(t, home, "Servers");
  await ui.sees(/^connected$/);
  writeFileSync(stop, "");
  await ui.press("Reconnect");
  await ui.sees(/^down$/);
  await ui.press("Wrap");
  await ui.dialog.sees("It is down");
  await ui.finish("Close");
  await ui.tab("Tools");
  await ui.page
    .getByRole("listitem")
    .filter({ hasText: "get-sum" })
    .getByText("down", { exact: true })
    .waitFor();

  await ui.tab("Servers");
  await ui.press("Unpin");
  await ui.finish("Unpin");
  await ui.find("button", "Pin").waitFor();
});

test("a sandbox is edited, and a host that it refused is allowed with one press", async (t) => {
  let visits = 0;
  const site = createServer((_, response) => response.end(`visit ${++visits}`));
  await once(site.listen(0, "127.0.0.1"), "listening");
  t.after(() => site.close().closeAllConnections());
  const host = `127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (site.address()).port}`;
  const tools = [{ id: "get", invoke: { type: "exec", command: ["curl", "--silent", `http://${host}/`] } }];
  const ui = await openConsole(t, makeHome({ files: { "tools/tools.register.json": { tools } } }), "Tools");
  assert.equal(textOf(await ui.call("get")), "visit 1");

  await ui.press("get");
  await ui.dialog.sees("It is not confined");
  await ui.dialog.press("Edit the sandbox");
  await ui.dialog.find("checkbox", "Confine it").check();
  await ui.dialog.find("checkbox", "Let it reach only the hosts that are listed").check();
  await ui.finish();
  await ui.dialog.sees("no host");
  await ui.call("get");
  assert.equal(visits, 1);
  await ui.dialog.press(`Allow ${host}`);
  await ui.sees(`may now reach ${host}`);
  assert.equal(textOf(await ui.call("get")), "visit 2");
});
