// The official suite judges the gateway as a server: the HTTP host, wrapping our fixture.

import assert from "node:assert/strict";
import { test } from "node:test";
import { fixture } from "./conformance/fixture.mjs";
import { assertPassed, faults, runSuite, scored } from "./conformance/suite.mjs";
import { host } from "./servers/host.mjs";
import { ERAS, httpHost, REVISION, wrappingHome } from "./support.mjs";

const SCORED = { legacy: 30, modern: 37 };

/** Scenarios that the suite runs without scoring them, and that the gateway has to pass all the same. */
const UNSCORED = { legacy: ["server-session-lifecycle"], modern: ["http-header-validation"] };

/** @type {(era: string) => Record<string, number>} How many checks must pass, where more than one. */
const checkCounts = (era) => ({
  "tools-list": era === "modern" ? 3 : 2,
  "server-initialize": 2,
  "server-session-lifecycle": 3,
  "server-stateless": 28,
  "http-header-validation": 13,
  "dns-rebinding-protection": 2,
  "elicitation-sep1034-defaults": 5,
  "elicitation-sep1330-enums": 5,
  "sep-2164-resource-not-found": 3,
  caching: 7,
  "input-required-result-basic-elicitation": 2,
  "input-required-result-basic-sampling": 2,
  "input-required-result-basic-list-roots": 2,
  "input-required-result-request-state": 2,
  "input-required-result-multiple-input-requests": 2,
  "input-required-result-multi-round": 3,
  "input-required-result-non-tool-request": 2,
  "input-required-result-validate-input": 2,
});

/** These listen to a stream for two seconds or less, which a loaded machine can overrun. */
const TIMED = ["server-stateless", "server-sse-multiple-streams"];
const RERUNS = 2;

for (const era of ERAS) {
  const revision = REVISION[era];

  test(`the ${SCORED[era]} server scenarios of ${revision}`, async (t) => {
    const direct = await host(t, era, fixture);
    const url = process.env.INTEROP_DIRECT ? direct : await httpHost(t, await wrappingHome(direct, era));
    const scenarios = scored(revision).server;
    assert.equal(scenarios.length, SCORED[era]);
    const whole = await runSuite("server", "--url", url, "--requirements", revision);
    assert(whole.checks.size > 0, whole.failure);

    for (const scenario of [...scenarios, ...UNSCORED[era]]) {
      await t.test(scenario, async (t) => {
        let checks = whole.checks.get(scenario);
        for (
          let rerun = 0;
          rerun < RERUNS && TIMED.includes(scenario) && faults(checks).length > 0;
          rerun++
        ) {
          t.diagnostic(`running it again after ${faults(checks).map(({ id }) => id)}`);
          const alone = await runSuite(
            "server",
            "--url",
            url,
            "--scenario",
            scenario,
            "--spec-version",
            revision,
          );
          checks = alone.checks.get(scenario);
        }
        assertPassed(checks, checkCounts(era)[scenario] ?? 1);

        // The suite takes any text for a result, even the text of a failure.
        const failed = checks?.some(({ details }) => details?.result?.isError);
        assert.equal(failed, scenario === "tools-call-error", JSON.stringify(checks, null, 2));
      });
    }
  });
}
