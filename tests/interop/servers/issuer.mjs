// A real authorization server, oidc-provider, that issues JWT access tokens on loopback.

import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { ClientCredentialsProvider } from "@modelcontextprotocol/client";
import Provider from "oidc-provider";

/** @import { AddressInfo } from "node:net" */
/** @import { TestContext } from "node:test" */

const CLIENT = { clientId: "agent", clientSecret: "a secret for this test only" };
const SCOPE = "mcp";

/** Where a home keeps its auth config. */
export const AUTH = "auth/auth.config.json";

/**
 * Serves until the test ends.
 * @param {TestContext} t
 */
export async function startIssuer(t) {
  const server = createServer();
  t.after(() => server.close().closeAllConnections());
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${/** @type {AddressInfo} */ (server.address()).port}`;
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const provider = new Provider(url, {
    clients: [
      {
        client_id: CLIENT.clientId,
        client_secret: CLIENT.clientSecret,
        grant_types: ["client_credentials"],
        redirect_uris: [],
        response_types: [],
      },
    ],
    jwks: { keys: [privateKey.export({ format: "jwk" })] },
    ttl: { ClientCredentials: 600 },
    features: {
      devInteractions: { enabled: false },
      clientCredentials: { enabled: true },
      resourceIndicators: {
        enabled: true,
        getResourceServerInfo: (_context, audience) => ({ audience, scope: SCOPE, accessTokenFormat: "jwt" }),
      },
    },
  });
  server.on("request", provider.callback());

  return {
    /** Signs an official client in. It learns the resource and the scope from the host. */
    credentials: () => new ClientCredentialsProvider({ ...CLIENT, expectedIssuer: url }),

    /** @type {(home: string, audience: string) => void} Makes the hosts on a home require its tokens. */
    protect(home, audience) {
      const config = { enabled: true, issuer: url, audience, requiredScopes: [SCOPE] };
      writeFileSync(join(home, AUTH), JSON.stringify(config));
    },
  };
}
