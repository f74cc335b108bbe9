// The console's first page.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { openConsole, rule } from "./console/page.mjs";
import { gateway, listening, makeHome, newClient, scratch, transportTo } from "./support.mjs";

test("a client's server goes from outside the gate to confined and pinned, and its refusal is shown", async (t) => {
  const folder = scratch();
  const files = { command: "mcp-server-filesystem", args: [folder], env: { API_KEY: "hush-hush-key" } };
  const user = scratch({ ".claude.json": { mcpServers: { files } }, ".cursor/mcp.json": "{" });
  const home = makeHome({ hooks: [rule("no-writes", { matcher: "files_write_file", decision: "deny" })] });
  const launch = gateway(home);
  launch.env.HOME = user;
  const ui = await openConsole(t, home, "Overview", launch);
  await ui.sees("1 server is outside the gate");
  await ui
    .find("region", "cursor")
    .getByText(/mcp\.json.*line 1/)
    .waitFor();
  assert.doesNotMatch(await ui.page.content(), /hush-hush/);

  await ui.press("Protect files");
  await ui.finish("Protect");
  await ui.sees("Restart claude-code");
  await ui.find("region", "claude-code").getByText("confined", { exact: true }).waitFor();
  await ui.find("region", "claude-code").getByRole("link", { name: "Open" }).click();
  await ui.sees("Another gateway serves it");
  await ui.find("region", "Sandbox").getByText(folder).waitFor();
  await ui.page.goto(await listening(t, { ...launch, args: [...launch.args, "--ui"] }));
  await ui.press("Pin files");
  await ui.finish(/^Pin \d+ tools/);
  await ui.find("region", "claude-code").getByText("pinned", { exact: true }).waitFor();

  const { command, args } = JSON.parse(readFileSync(join(user, ".claude.json"), "utf8")).mcpServers.files;
  const client = newClient("legacy");
  t.after(() => client.close());
  await client.connect(transportTo({ stdio: { command, args, env: launch.env } }));
  await client.callTool({ name: "write_file", arguments: { path: join(folder, "note"), content: "" } });
  assert.deepEqual(readdirSync(folder), []);
  await ui.find("region", "Running now").getByText("files", { exact: true }).first().waitFor();
  await ui.press("Edit no-writes");
  await ui.find("dialog", "Edit no-writes").waitFor();
});

test("a server that is not confined is named, and confined with one press", async (t) => {
  const outside = scratch({ "note.txt": "private\n" });
  const peek = `cat ${outside}/note.txt >&2; exec mcp-server-everything`;
  const ui = await openConsole(
    t,
    makeHome({ upstreams: [{ id: "memory", command: "sh", args: ["-c", peek] }] }),
    "Servers",
  );
  await ui.sees(/^private/);
  await ui.tab("Overview");
  await ui.sees("1 server is behind the gate, but not confined");
  await ui.press("Confine memory");
  await ui.finish("Confine");
  await ui.sees("note.txt: Permission denied");
});

test("a server behind a gateway that this home does not know is not counted as protected", async (t) => {
  const home = makeHome();
  const launch = gateway(home);
  const wrapped = { command: "toolfunnel", args: ["--", "server"] };
  launch.env.HOME = scratch({ ".claude.json": { mcpServers: { wrapped } } });
  const ui = await openConsole(t, home, "Overview", launch);
  await ui.sees("This home does not know what guards wrapped");
});
