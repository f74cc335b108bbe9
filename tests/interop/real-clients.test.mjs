// Real clients run the same tools without a prompt, and no others, before and after each way in.

import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { throughFunnel } from "./real-clients/model.mjs";
import { RESTRICTIONS } from "./real-clients/restrictions.mjs";
import { User } from "./real-clients/user.mjs";

/** @import { ClientName } from "./real-clients/user.mjs" */

const TOOLS = ["drop", "read", "write"];
const direct = TOOLS.map((tool) => ({ server: "db", tool }));

for (const [client, restrictions] of /** @type {[ClientName, typeof RESTRICTIONS.codex][]} */ (
  Object.entries(RESTRICTIONS)
)) {
  describe(client, { concurrency: 2 }, () => {
    for (const { name, files, runs, flags, env, isLeftAlone, moves } of restrictions) {
      it(name, async () => {
        const user = new User(env);
        user.keeps(files(user));
        assert.deepEqual((await user.session(client, direct, { flags })).ran, runs, "with no gateway");

        const { said } = await user.toolfunnel("protect", client);
        assert.match(said, isLeftAlone ? /○ db/ : /● db +protected/);
        assert.deepEqual((await user.session(client, direct, { flags })).ran, runs, "after protect");
        assert.deepEqual(await user.gated(), isLeftAlone ? [] : runs, "in the gateway's log");

        // The next step for a large toolbox. The model tries each tool by both of its routes.
        await user.toolfunnel("import", "--from", client);
        const moved = await user.toolfunnel("connect", client, "--move");
        assert.match(moved.said, moves ? /^ {2}- db$/m : isLeftAlone ? /○ db|- db/ : /● db/);
        user.trustsFunnel(client);
        const calls = [...direct, ...direct.map(throughFunnel)];
        assert.deepEqual((await user.session(client, calls, { flags })).ran, runs, "after connect --move");
      });
    }
  });
}
