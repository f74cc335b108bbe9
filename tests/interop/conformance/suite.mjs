// Runs the official conformance suite and judges what it recorded.

import assert from "node:assert/strict";
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { program, run, scratch } from "../support.mjs";

/** @typedef {{ id: string, name: string, status: string, errorMessage?: string, details?: { result?: { isError?: boolean } } }} Check */

const PACKAGE = join(import.meta.dirname, "../node_modules/@modelcontextprotocol/conformance");

/**
 * The scenarios that a revision scores.
 * @param {string} revision
 * @returns {{ server: string[], client: string[] }}
 */
export function scored(revision) {
  return parse(readFileSync(join(PACKAGE, `requirements/${revision}.yaml`), "utf8"));
}

/**
 * Runs the suite. Gives each scenario's checks, and the suite's own account if it exited with a failure.
 * @param {string[]} args
 */
export async function runSuite(...args) {
  const results = scratch();
  const launch = program("conformance", ...args, "--timeout", "60000", "--output-dir", results);
  const { TOOLFUNNEL_BIN = "", INTEROP_DIRECT = "" } = process.env;
  Object.assign(launch.env, { TOOLFUNNEL_BIN, INTEROP_DIRECT });
  const failure = await run(launch, 300_000).then(
    () => undefined,
    (error) => `${error.message}\n${error.stdout}`,
  );

  /** @type {Map<string, Check[]>} */
  const checks = new Map();
  for (const file of globSync("**/checks.json", { cwd: results })) {
    const scenario = file.replace(/^server-/, "").replace(/-\d{4}-\d\d-\d\dT.*/, "");
    checks.set(scenario, JSON.parse(readFileSync(join(results, file), "utf8")));
  }
  return { checks, failure };
}

/**
 * The checks that failed. A warning counts, since it marks a broken "should".
 * @param {Check[]} checks
 */
export function faults(checks = []) {
  return checks.filter(({ status }) => status === "FAILURE" || status === "WARNING");
}

/**
 * Asserts that nothing failed and enough passed: a scenario in which nothing happens has no failures either.
 * A check that the suite repeats counts once, and its check of each message's schema not at all.
 * @param {Check[] | undefined} checks
 * @param {number} least
 */
export function assertPassed(checks, least) {
  assert(checks, "the suite recorded nothing");
  assert.equal(faults(checks).length, 0, JSON.stringify(faults(checks), null, 2));
  const passes = checks.filter(({ id, status }) => status === "SUCCESS" && id !== "wire-schema-valid");
  const passed = new Set(passes.map(({ id, name }) => `${id} (${name})`));
  assert(passed.size >= least, `${passed.size} checks passed, not ${least}:\n${[...passed].join("\n")}`);
}
