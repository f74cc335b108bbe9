// The main job: an official client launches the gateway, then finds, reads about and runs a tool of the
// published filesystem server, and a hook stops a write.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { CLIENTS } from "./clients.mjs";
import { ERAS, gateway, makeHome, REVISION, scratch, textOf } from "./support.mjs";

const GUARD = `if grep -q 'ledger[.]txt'; then
  echo 'The ledger is kept by hand.' >&2
  exit 2
fi
`;

/** @param {string} folder */
function homeServing(folder) {
  return makeHome({
    upstreams: [{ id: "fs", command: "mcp-server-filesystem", args: [folder] }],
    hooks: [
      {
        id: "guard",
        event: "PreToolUse",
        type: "command",
        matcher: "fs_write_file",
        command: `sh "\${HOOKS_DIR}/guard.sh"`,
      },
    ],
    files: { "hooks/guard.sh": GUARD },
  });
}

for (const [language, connect] of CLIENTS) {
  for (const era of ERAS) {
    test(`a ${era} ${language} client finds and runs a tool, and a hook stops its write`, async (t) => {
      const folder = scratch({ "menu.txt": "Soup of the day: leek" });
      const { revision, listTools, call } = await connect(t, era, { stdio: gateway(homeServing(folder)) });
      assert.equal(revision, REVISION[era]);
      assert.deepEqual((await listTools()).map((tool) => tool.name).sort(), [
        "toolfunnel_howto",
        "toolfunnel_list_tools",
        "toolfunnel_run_tool",
        "toolfunnel_tool_instructions",
      ]);

      const name = "fs_read_text_file";
      const listing = textOf(
        await call("toolfunnel_list_tools", { filter: "show me the contents of a text file" }),
      );
      const best = /** @type {{ id: string }[]} */ (JSON.parse(listing)).slice(0, 3);
      assert(
        best.some((brief) => brief.id === name),
        `${name} is not among the best three: ${listing}`,
      );

      const instructions = textOf(await call("toolfunnel_tool_instructions", { name }));
      assert.match(instructions, /Read the complete contents of a file/);
      assert.match(instructions, /"path"/);

      const menu = await call("toolfunnel_run_tool", { name, args: { path: join(folder, "menu.txt") } });
      assert.equal(textOf(menu), "Soup of the day: leek");
      assert.deepEqual(menu.structuredContent, { content: "Soup of the day: leek" });

      /** @param {string} file */
      const write = (file) =>
        call("toolfunnel_run_tool", {
          name: "fs_write_file",
          args: { path: join(folder, file), content: "Two bowls" },
        });
      const refusal = await write("ledger.txt");
      assert.equal(refusal.isError, true);
      assert.match(JSON.stringify(refusal.content), /The ledger is kept by hand\./);

      // A later write arrives, so the ledger's absence is the hook's doing and not a matter of time.
      textOf(await write("order.txt"));
      assert.equal(readFileSync(join(folder, "order.txt"), "utf8"), "Two bowls");
      assert.deepEqual(readdirSync(folder).sort(), ["menu.txt", "order.txt"]);
    });
  }
}
