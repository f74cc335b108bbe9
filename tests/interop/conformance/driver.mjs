// The client that the conformance suite launches, with a scenario's URL as its argument. It wraps that
// URL in a gateway and does the scenario's work through it, so the suite judges the gateway as a client.

import { gateway, newClient, REVISION, transportTo, wrappingHome } from "../support.mjs";
import { CLIENT_SCENARIOS } from "./client-scenarios.mjs";

const [url] = process.argv.slice(2);
const {
  MCP_CONFORMANCE_SCENARIO,
  MCP_CONFORMANCE_PROTOCOL_VERSION,
  MCP_CONFORMANCE_CONTEXT,
  INTEROP_DIRECT,
} = process.env;
const scenario = CLIENT_SCENARIOS[String(MCP_CONFORMANCE_SCENARIO)];
const era = MCP_CONFORMANCE_PROTOCOL_VERSION === REVISION.modern ? "modern" : "legacy";
const context = JSON.parse(MCP_CONFORMANCE_CONTEXT ?? "{}");

const client = newClient(era, { elicitation: { form: { applyDefaults: true } }, roots: {}, sampling: {} });
client.setRequestHandler("elicitation/create", () => ({ action: "accept", content: {} }));
client.setRequestHandler("roots/list", () => ({ roots: [] }));

const address = INTEROP_DIRECT ? { http: url } : { stdio: gateway(await wrappingHome(url, era)) };
try {
  await client.connect(transportTo(address));
  await scenario.work(client, context);
} finally {
  await client.close();
}
