// Two gateways behind nginx behave as docs/deploy.md says.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { AUTH, startIssuer } from "./servers/issuer.mjs";
import { nginx } from "./servers/nginx.mjs";
import { ERAS, gateway, listening, makeHome, newClient, PIN, program, scratch, textOf } from "./support.mjs";

/** @import { Client } from "@modelcontextprotocol/client" */
/** @import { TestContext } from "node:test" */
/** @import { Era } from "./support.mjs" */

/**
 * @param {TestContext} t
 * @param {string} home
 */
async function startReplica(t, home) {
  const pidFile = join(scratch(), "pid");
  const { command, args, env } = gateway(home, "--http", "--port", "0");
  const noting = ["-c", 'echo $$ >"$0"; exec "$@"', pidFile, command, ...args];
  const url = await listening(t, { command: "sh", args: noting, env });
  return { url, kill: () => process.kill(Number(readFileSync(pidFile, "utf8")), "SIGKILL") };
}

/** @type {(tool: string, args?: object) => { name: string, arguments: Record<string, unknown> }} */
const running = (tool, args = {}) => ({
  name: "toolfunnel_run_tool",
  arguments: { name: `kitchen_${tool}`, args },
});

test("two replicas behind nginx", async (t) => {
  const kitchen = program("python", join(import.meta.dirname, "servers/kitchen.py"), "http");
  const upstreams = [{ id: "kitchen", transport: "http", url: await listening(t, kitchen), ...PIN.legacy }];
  const home = makeHome({ upstreams, files: { [AUTH]: {} } });
  const replicas = [await startReplica(t, home), await startReplica(t, home)];
  const url = await nginx(
    t,
    replicas.map(({ url }) => url),
  );
  assert.equal((await fetch(new URL("/health", url))).status, 403, "with auth off, the proxy is refused");

  const issuer = await startIssuer(t);
  issuer.protect(home, url);
  const authProvider = issuer.credentials();
  let beforeAnswering = async () => {};

  /** @type {(era: Era) => Promise<Client>} */
  async function connect(era) {
    const client = newClient(era, { elicitation: { form: {} } });
    client.setRequestHandler("elicitation/create", async () => {
      await beforeAnswering();
      return { action: "accept", content: { side: "rice" } };
    });
    t.after(() => client.close());
    await client.connect(new StreamableHTTPClientTransport(new URL(url), { authProvider }));
    return client;
  }
  const clients = { legacy: await connect("legacy"), modern: await connect("modern") };
  const order = running("order", { dish: "Curry" });

  for (const era of ERAS) {
    await t.test(`progress streams and questions are answered for a ${era} client`, async () => {
      // The call ends only after its progress has arrived, so progress that is held back cannot pass.
      /** @type {Promise<unknown> | undefined} */
      let ringing;
      const onprogress = () => {
        ringing ??= clients[era].callTool(running("ring"));
      };
      assert.equal(textOf(await clients[era].callTool(running("boil"), { onprogress })), "Boiled");
      await ringing;
      assert.equal(textOf(await clients[era].callTool(order)), "Curry with rice");
    });
  }

  /** @type {(replica: { url: string }) => Promise<number>} */
  async function callsAt(replica) {
    const headers = { authorization: `Bearer ${authProvider.tokens()?.access_token}` };
    const health = await (await fetch(new URL("/health", replica.url), { headers })).json();
    return /** @type {{ metrics: { calls: number } }} */ (health).metrics.calls;
  }

  await t.test("a client stays on one replica, and starts again on the other when that is lost", async () => {
    const counts = await Promise.all(replicas.map(callsAt));
    assert.deepEqual(counts.toSorted(), [0, 6]);
    const [used, spare] = counts[0] ? replicas : replicas.toReversed();
    assert(used && spare);

    // The replica is lost while one call is in flight and another waits for the user.
    const [boiling, broken] = [Promise.withResolvers(), Promise.withResolvers()];
    const waiting = await connect("modern");
    // The SDK reports the broken stream here, and would let the call itself run into its timeout.
    waiting.onerror = broken.resolve;
    waiting.callTool(running("boil"), { onprogress: boiling.resolve }).catch(broken.resolve);
    await boiling.promise;
    beforeAnswering = async () => {
      beforeAnswering = async () => {};
      used.kill();
      await broken.promise;
      await assert.rejects(callsAt(used));
    };
    await assert.rejects(clients.modern.callTool(order), /start the call again/);
    assert.equal(await callsAt(spare), 0, "nothing was sent again");

    assert.equal(textOf(await clients.modern.callTool(order)), "Curry with rice");
    await assert.rejects(clients.legacy.callTool(order), /no such session/);
    assert.equal(textOf(await (await connect("legacy")).callTool(order)), "Curry with rice");
  });
});
