// A small remote server, whose tools and results a test decides.

import { once } from "node:events";
import { createServer } from "node:http";
import { json, text } from "node:stream/consumers";

/** @import { TestContext } from "node:test" */
/** @import { AddressInfo } from "node:net" */

export const ANY_INPUT = { type: "object" };

/**
 * A remote server with these tools. A call returns its argument `result`, or else its arguments as text.
 * If it is guarded, it is its own OAuth issuer, and signs anyone in.
 * @param {TestContext} t
 * @param {() => object[]} tools
 */
export async function remoteServer(t, tools, { isGuarded = false } = {}) {
  const server = createServer(async (request, response) => {
    const { pathname, searchParams } = new URL(request.url ?? "", origin);
    /** @param {object} body */
    const send = (body) => response.setHeader("Content-Type", "application/json").end(JSON.stringify(body));
    if (pathname.includes("oauth-protected-resource")) {
      return send({ resource: `${origin}/mcp`, authorization_servers: [origin] });
    }
    if (pathname.includes("oauth-authorization-server")) {
      const endpoints = { authorization_endpoint: `${origin}/authorize`, token_endpoint: `${origin}/token` };
      return send({ issuer: origin, ...endpoints, code_challenge_methods_supported: ["S256"] });
    }
    if (pathname === "/authorize") {
      const location = `${searchParams.get("redirect_uri")}?code=granted&state=${searchParams.get("state")}`;
      return response.writeHead(302, { location }).end();
    }
    if (pathname === "/token" && (await text(request)).includes("code=granted")) {
      return send({ access_token: "let-me-in", token_type: "Bearer" });
    }
    if (isGuarded && request.headers.authorization !== "Bearer let-me-in") {
      return response.writeHead(401, { "WWW-Authenticate": "Bearer" }).end();
    }
    if (request.method !== "POST") return response.writeHead(405).end();
    const { id, method, params } = /** @type {Record<string, any>} */ (await json(request));
    if (id === undefined) return response.writeHead(202).end();
    const serverInfo = { name: "remote", version: "1" };
    const result = {
      initialize: { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo },
      "tools/list": { tools: tools() },
    }[/** @type {string} */ (method)] ??
      params?.arguments?.result ?? {
        content: [{ type: "text", text: JSON.stringify(params?.arguments) }],
      };
    return send({ jsonrpc: "2.0", id, result });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const origin = `http://127.0.0.1:${/** @type {AddressInfo} */ (server.address()).port}`;
  return { id: "far", url: `${origin}/mcp`, legacyPin: true };
}
