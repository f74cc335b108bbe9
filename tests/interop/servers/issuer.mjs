// A real authorization server, oidc-provider, that issues JWT access tokens on loopback.

import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { ClientCredentialsProvider } from "@modelcontextprotocol/client";
import Provider from "oidc-provider";

/** @import { IncomingMessage, ServerResponse } from "node:http" */
/** @import { AddressInfo } from "node:net" */
/** @import { TestContext } from "node:test" */

const CLIENT = { clientId: "agent", clientSecret: "a secret for this test only" };
const SCOPE = "mcp";

/** Where a home keeps its auth config. */
export const AUTH = "auth/auth.config.json";

/**
 * The page on which a person signs in and consents. The provider's own loads a font from the internet.
 * @param {Provider} provider
 * @param {IncomingMessage} request
 * @param {ServerResponse} response
 */
async function signIn(provider, request, response) {
  if (request.method !== "POST") {
    return response
      .setHeader("Content-Type", "text/html")
      .end("<form method=post><button>Sign in as ann</button></form>");
  }
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId: "ann", clientId: String(params.client_id) });
  grant.addOIDCScope(String(params.scope));
  grant.addResourceScope(String(params.resource), SCOPE);
  const result = { login: { accountId: "ann" }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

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
    clients: [CLIENT.clientId, "intern"].map((client_id) => ({
      client_id,
      client_secret: CLIENT.clientSecret,
      grant_types: ["client_credentials"],
      redirect_uris: [],
      response_types: [],
    })),
    scopes: ["openid", "offline_access", SCOPE],
    findAccount: (_context, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    jwks: { keys: [privateKey.export({ format: "jwk" })] },
    ttl: { ClientCredentials: 600 },
    features: {
      devInteractions: { enabled: false },
      clientCredentials: { enabled: true },
      registration: { enabled: true },
      resourceIndicators: {
        enabled: true,
        getResourceServerInfo: (_context, audience) => ({
          audience,
          scope: `${SCOPE} guest`,
          accessTokenFormat: "jwt",
        }),
      },
    },
  });
  const serve = provider.callback();
  server.on("request", (request, response) =>
    request.url?.startsWith("/interaction/") ? signIn(provider, request, response) : serve(request, response),
  );

  return {
    url,

    /** @type {(subject: string, scope: string, resource: string) => Promise<string>} For `agent` or `intern`. */
    async token(subject, scope, resource) {
      const headers = {
        authorization: `Basic ${btoa(`${subject}:${encodeURIComponent(CLIENT.clientSecret)}`)}`,
      };
      const body = new URLSearchParams({ grant_type: "client_credentials", scope, resource });
      return (await (await fetch(`${url}/token`, { method: "POST", headers, body })).json()).access_token;
    },

    /** Signs an official client in. It learns the resource and the scope from the host. */
    credentials: () => new ClientCredentialsProvider({ ...CLIENT, expectedIssuer: url }),

    /** @type {(home: string, audience: string) => void} Makes the hosts on a home require its tokens. */
    protect(home, audience) {
      const config = { enabled: true, issuer: url, audience, requiredScopes: [SCOPE] };
      writeFileSync(join(home, AUTH), JSON.stringify(config));
    },
  };
}
