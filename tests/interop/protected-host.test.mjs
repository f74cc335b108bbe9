// The official client gets a token from a real authorization server, and calls a tool through the protected host.

import assert from "node:assert/strict";
import { test } from "node:test";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { AUTH, startIssuer } from "./servers/issuer.mjs";
import { ERAS, httpHost, makeHome, newClient, textOf, transportTo } from "./support.mjs";

const ONLY_THE_AGENT_MAY_ADD = {
  version: 1,
  default: "deny",
  hooks: [{ id: "agent", event: "PreToolUse", type: "rule", subject: "agent", decision: "allow" }],
};

for (const era of ERAS) {
  test(`a ${era} client signs in, and its token works at that host alone`, async (t) => {
    const issuer = await startIssuer(t);
    const protectedHost = async () => {
      const home = makeHome({ files: { [AUTH]: {}, "hooks/hooks.manifest.json": ONLY_THE_AGENT_MAY_ADD } });
      const url = await httpHost(t, home);
      issuer.protect(home, url);
      return url;
    };
    const [url, otherUrl] = [await protectedHost(), await protectedHost()];
    await assert.rejects(newClient(era).connect(transportTo({ http: url })), /unauthorized|401/i);

    const [client, authProvider] = [newClient(era), issuer.credentials()];
    t.after(() => client.close());
    await client.connect(new StreamableHTTPClientTransport(new URL(url), { authProvider }));
    const call = { name: "toolfunnel_run_tool", arguments: { name: "add", args: { a: 2, b: 3 } } };
    assert.equal(JSON.parse(textOf(await client.callTool(call))).sum, 5);

    const headers = { authorization: `Bearer ${authProvider.tokens()?.access_token}` };
    const elsewhere = await fetch(new URL("/health", otherUrl), { headers });
    assert.equal(elsewhere.status, 401);
    assert.match(await elsewhere.text(), /another audience/);
  });
}
