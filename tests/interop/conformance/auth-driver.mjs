// The client that the conformance suite launches for a scenario about OAuth. It plays a user who calls a
// tool, and signs in whenever the gateway's error says to, so it is the gateway that has to give up.

import { createInterface } from "node:readline";
import { gateway, makeHome, PIN, REVISION, run } from "../support.mjs";
import { AUTH_SCENARIOS, OTHER_AUTH_SCENARIOS } from "./auth-scenarios.mjs";

/** More than the suite allows a client. */
const MOST_SIGN_INS = 5;

const [url] = process.argv.slice(2);
const { MCP_CONFORMANCE_SCENARIO, MCP_CONFORMANCE_PROTOCOL_VERSION, MCP_CONFORMANCE_CONTEXT } = process.env;
const era = MCP_CONFORMANCE_PROTOCOL_VERSION === REVISION.modern ? "modern" : "legacy";
const context = JSON.parse(MCP_CONFORMANCE_CONTEXT ?? "{}");
const oauth = { ...AUTH_SCENARIOS, ...OTHER_AUTH_SCENARIOS }[String(MCP_CONFORMANCE_SCENARIO)].oauth?.(
  context,
);
const home = makeHome({ upstreams: [{ id: "remote", url, oauth, ...PIN[era] }] });

/** The suite's authorization server asks nothing, so following the link is all that a browser would do. */
async function signIn() {
  const login = run(gateway(home, "login", "remote"));
  const browse = async () => {
    for await (const line of login.child.stdout ? createInterface({ input: login.child.stdout }) : []) {
      if (line.trim().startsWith("http://")) await fetch(line.trim());
    }
  };
  await Promise.all([login, browse()]);
}

for (let signIns = 0; ; signIns++) {
  const failure = await run(gateway(home, "call", "remote_test-tool")).then(
    () => undefined,
    (error) => `${error.stdout}${error.stderr}`,
  );
  if (failure === undefined) break;
  if (!failure.includes("toolfunnel login remote") || signIns === MOST_SIGN_INS) throw new Error(failure);
  await signIn();
}
