// The official suite judges the gateway as a client, one scenario at a time.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { AUTH_SCENARIOS, OTHER_AUTH_SCENARIOS } from "./conformance/auth-scenarios.mjs";
import { CLIENT_SCENARIOS } from "./conformance/client-scenarios.mjs";
import { assertPassed, runSuite, scored } from "./conformance/suite.mjs";
import { ERAS, REVISION } from "./support.mjs";

const SCENARIOS = { ...CLIENT_SCENARIOS, ...AUTH_SCENARIOS };
/** It takes the gateway to sign in. */
const lacksGateway = Boolean(process.env.INTEROP_DIRECT);

/**
 * Runs one scenario, and gives its checks.
 * @param {string} name
 * @param {string} [revision]
 */
async function judge(name, revision) {
  const driver = name.startsWith("auth/") ? "auth-driver.mjs" : "driver.mjs";
  const command = `node "${join(import.meta.dirname, "conformance", driver)}"`;
  const flags = ["--command", command, "--scenario", name, ...(revision ? ["--spec-version", revision] : [])];
  const { checks, failure } = await runSuite("client", ...flags);
  if (failure) assert.fail(failure);
  return checks.get(name);
}

for (const era of ERAS) {
  const revision = REVISION[era];

  test(`the drivers know every scored client scenario of ${revision}`, () => {
    const unknown = scored(revision).client.filter((name) => !SCENARIOS[name]?.checks[era]);
    assert.deepEqual(unknown, []);
  });

  for (const [name, scenario] of Object.entries(SCENARIOS)) {
    const least = scenario.checks[era];
    if (!least) continue;
    const skip = lacksGateway && name in AUTH_SCENARIOS;
    test(`${name} in ${revision}`, { skip }, async () => assertPassed(await judge(name, revision), least));
  }
}

for (const [name, { least, revision }] of Object.entries(OTHER_AUTH_SCENARIOS)) {
  test(name, { skip: lacksGateway }, async () => assertPassed(await judge(name, revision), least));
}
