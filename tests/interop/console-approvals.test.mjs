// The console's Approvals tab.

import assert from "node:assert/strict";
import { test } from "node:test";
import { MANIFEST, openConsole, rule } from "./console/page.mjs";
import { makeHome, textOf } from "./support.mjs";

test("a ticket shows its caller and its lines, and a remembered yes is a grant until it is revoked", async (t) => {
  const ui = await openConsole(t, makeHome({ hooks: [rule("careful", { decision: "ask" })] }), "Approvals");
  assert.equal((await ui.call("echo", { text: "line\n".repeat(500) })).isError, true);
  for (const words of [/^toolfunnel-interop$/, /^expires in \d+ minutes$/, "text, 501 lines"])
    await ui.sees(words);
  const box = await ui.find("button", /^For an hour echo/).boundingBox();
  assert(box && box.y + box.height <= Number(ui.page.viewportSize()?.height));
  await ui.press(/^For an hour echo/);
  await ui.find("region", "Grants").getByText("Answers careful").waitFor();
  textOf(await ui.call("echo", { text: "another" }));

  await ui.press("Revoke the grant for echo");
  await ui.find("region", "Grants").waitFor({ state: "hidden" });
  assert.equal((await ui.call("echo", { text: "another" })).isError, true);
});

test("a ticket says so when a rule for its caller now denies the call", async (t) => {
  const ui = await openConsole(t, makeHome({ hooks: [rule("careful", { decision: "ask" })] }), "Approvals");
  await ui.call("echo");
  await ui.find("button", /^Always echo/).waitFor();
  ui.editElsewhere(MANIFEST, ({ hooks }) =>
    hooks.push(rule("never", { client: "toolfunnel-interop", decision: "deny" })),
  );
  await ui.sees(/Approving would not run it.*never/);
  await ui.press(/^Approve once echo/);
  await ui.sees("policy refuses it");
  assert.equal((await ui.call("echo")).isError, true);
});

test("a mark is listed, and forgotten", async (t) => {
  const wary = rule("wary", { matcher: "uuid", after: { matcher: "echo" }, decision: "deny" });
  const ui = await openConsole(t, makeHome({ hooks: [wary] }), "Approvals");
  textOf(await ui.call("echo"));
  assert.equal((await ui.call("uuid")).isError, true);
  await ui.find("region", "Marks").getByText("echo").waitFor();
  await ui.press("Forget all");
  await ui.finish("Forget");
  textOf(await ui.call("uuid"));
});
