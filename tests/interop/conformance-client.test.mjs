// The official suite judges the gateway as a client, one scenario at a time.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { CLIENT_SCENARIOS } from "./conformance/client-scenarios.mjs";
import { assertPassed, runSuite, scored } from "./conformance/suite.mjs";
import { ERAS, REVISION } from "./support.mjs";

const DRIVER = `node "${join(import.meta.dirname, "conformance/driver.mjs")}"`;

for (const era of ERAS) {
  const revision = REVISION[era];

  test(`the driver knows every client scenario of ${revision} that is not about OAuth`, () => {
    const unknown = scored(revision).client.filter((name) => !CLIENT_SCENARIOS[name]?.checks[era]);
    assert.deepEqual(
      unknown.filter((name) => !name.startsWith("auth/")),
      [],
    );
  });

  for (const [name, scenario] of Object.entries(CLIENT_SCENARIOS)) {
    const least = scenario.checks[era];
    if (!least) continue;
    test(`${name} in ${revision}`, async () => {
      const { checks, failure } = await runSuite(
        "client",
        "--command",
        DRIVER,
        "--scenario",
        name,
        "--spec-version",
        revision,
      );
      if (failure) assert.fail(failure);
      assertPassed(checks.get(name), least);
    });
  }
}
