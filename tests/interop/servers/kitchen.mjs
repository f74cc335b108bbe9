// A small server on the official TypeScript SDK that reports progress and asks a question.
// kitchen.py is its twin.

import { acceptedContent, inputRequired, McpServer } from "@modelcontextprotocol/server";
import { z } from "zod";

/** @param {string} text */
export const say = (text) => ({ content: [{ type: /** @type {const} */ ("text"), text }] });

let ring = () => {};

/** @type {import("./host.mjs").Build} */
export function kitchen(notify) {
  const server = new McpServer({ name: "kitchen", version: "1.0.0" });

  server.registerTool("era", { description: "Names the protocol era of this call." }, () =>
    say(notify ? "modern" : "legacy"),
  );

  server.registerTool(
    "boil",
    { description: "Reports three steps, then waits for the bell." },
    async ({ mcpReq }) => {
      const bell = new Promise((resolve) => {
        ring = () => resolve(undefined);
      });
      const progressToken = mcpReq._meta?.progressToken;
      for (const progress of progressToken === undefined ? [] : [1, 2, 3]) {
        await mcpReq.notify({
          method: "notifications/progress",
          params: { progressToken, progress, total: 3 },
        });
      }
      await bell;
      return say("Boiled");
    },
  );

  server.registerTool("ring", { description: "Rings the bell." }, () => {
    ring();
    return say("Rung");
  });

  const Side = z.object({ side: z.string() });
  server.registerTool(
    "order",
    { description: "Asks what goes with a dish.", inputSchema: z.object({ dish: z.string() }) },
    ({ dish }, { mcpReq }) => {
      const answer = acceptedContent(mcpReq.inputResponses, "side", Side);
      if (answer) return say(`${dish} with ${answer.side}`);
      // In a legacy session the SDK sends this as a request of its own.
      const side = inputRequired.elicit({ message: `What goes with ${dish}?`, requestedSchema: Side });
      return inputRequired({ inputRequests: { side } });
    },
  );

  return server;
}
