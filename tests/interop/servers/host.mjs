// Serves a server built on the official TypeScript SDK, on loopback, over one transport.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import {
  localhostHostValidation,
  localhostOriginValidation,
  NodeStreamableHTTPServerTransport,
  toNodeHandler,
} from "@modelcontextprotocol/node";
import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
import { createMcpHandler } from "@modelcontextprotocol/server";

/** @import { IncomingMessage, ServerResponse } from "node:http" */
/** @import { AddressInfo } from "node:net" */
/** @import { TestContext } from "node:test" */
/** @import { McpServer, ServerNotifier } from "@modelcontextprotocol/server" */
/** @typedef {(notify?: ServerNotifier) => McpServer} Build Only the modern era has a notifier. */
/** @typedef {(request: IncomingMessage, response: ServerResponse) => Promise<unknown>} Handler */

/** @satisfies {Record<string, (build: Build) => Handler>} */
const TRANSPORTS = {
  modern(build) {
    /** @type {import("@modelcontextprotocol/server").McpHttpHandler} */
    const handler = createMcpHandler(() => build(handler.notify), { legacy: "reject" });
    return toNodeHandler(handler);
  },

  legacy(build) {
    /** @type {Map<unknown, NodeStreamableHTTPServerTransport>} */
    const sessions = new Map();
    return async (request, response) => {
      const id = request.headers["mcp-session-id"];
      if (id) return sessions.get(id)?.handleRequest(request, response) ?? response.writeHead(404).end();
      /** @type {NodeStreamableHTTPServerTransport} */
      const transport = new NodeStreamableHTTPServerTransport({
        sessionIdGenerator: randomUUID,
        onsessioninitialized: (opened) => void sessions.set(opened, transport),
        onsessionclosed: (closed) => void sessions.delete(closed),
      });
      await build().connect(transport);
      return transport.handleRequest(request, response);
    };
  },

  sse(build) {
    /** @type {Map<unknown, SSEServerTransport>} */
    const sessions = new Map();
    return async (request, response) => {
      if (request.method === "GET") {
        const transport = new SSEServerTransport("/messages", response);
        sessions.set(`/messages?sessionId=${transport.sessionId}`, transport);
        return build().connect(transport);
      }
      return sessions.get(request.url)?.handlePostMessage(request, response) ?? response.writeHead(404).end();
    };
  },
};

/**
 * Serves until the test ends, and gives the URL.
 * @param {TestContext} t
 * @param {keyof typeof TRANSPORTS} transport
 * @param {Build} build
 */
export async function host(t, transport, build) {
  const guards = [localhostHostValidation(), localhostOriginValidation()];
  const handle = TRANSPORTS[transport](build);
  const server = createServer((request, response) => {
    if (guards.every((admits) => admits(request, response))) handle(request, response);
  });
  // An idle connection that closes just as it is reused would fail a call at random.
  server.keepAliveTimeout = 0;
  t.after(() => server.close().closeAllConnections());
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${/** @type {AddressInfo} */ (server.address()).port}/mcp`;
}
