// The client scenarios about OAuth: how many checks each must pass, and the settings that it needs.

/** @import { Era } from "../support.mjs" */
/** @import { Context } from "./client-scenarios.mjs" */

/**
 * @typedef {object} AuthScenario
 * @property {Partial<Record<Era, number>>} checks The eras it runs in, with the least checks to pass.
 * @property {(context: Context) => object} [oauth] The upstream's `oauth` settings.
 */

/** @param {Context} context */
const credentials = ({ client_id, client_secret }) => ({ clientId: client_id, clientSecret: client_secret });

/** @type {Record<string, AuthScenario>} */
export const AUTH_SCENARIOS = {
  "auth/metadata-default": { checks: { legacy: 15, modern: 16 } },
  "auth/metadata-var1": { checks: { legacy: 15, modern: 16 } },
  "auth/metadata-var2": { checks: { legacy: 15, modern: 16 } },
  "auth/metadata-var3": { checks: { legacy: 15, modern: 16 } },
  "auth/basic-cimd": {
    checks: { legacy: 10, modern: 10 },
    oauth: () => ({ clientMetadataUrl: "https://conformance-test.local/client-metadata.json" }),
  },
  "auth/pre-registration": { checks: { legacy: 10, modern: 10 }, oauth: credentials },
  "auth/token-endpoint-auth-basic": { checks: { legacy: 16, modern: 17 } },
  "auth/token-endpoint-auth-post": { checks: { legacy: 16, modern: 17 } },
  "auth/token-endpoint-auth-none": { checks: { legacy: 16, modern: 17 } },
  "auth/scope-from-www-authenticate": { checks: { legacy: 11, modern: 12 } },
  "auth/scope-from-scopes-supported": { checks: { legacy: 11, modern: 12 } },
  "auth/scope-omitted-when-undefined": { checks: { legacy: 11, modern: 12 } },
  "auth/scope-step-up": { checks: { legacy: 12, modern: 14 } },
  "auth/scope-retry-limit": { checks: { legacy: 10, modern: 11 } },
  "auth/resource-mismatch": { checks: { modern: 2 } },
  "auth/offline-access-scope": { checks: { modern: 13 } },
  "auth/offline-access-not-supported": { checks: { modern: 12 } },
  "auth/authorization-server-migration": { checks: { modern: 14 } },
  "auth/metadata-issuer-mismatch": { checks: { modern: 3 } },
  "auth/iss-supported": { checks: { modern: 12 } },
  "auth/iss-not-advertised": { checks: { modern: 12 } },
  "auth/iss-supported-missing": { checks: { modern: 8 } },
  "auth/iss-wrong-issuer": { checks: { modern: 8 } },
  "auth/iss-unexpected": { checks: { modern: 8 } },
  "auth/iss-normalized": { checks: { modern: 8 } },
};

/**
 * Scenarios of neither era: servers from before resource metadata, and an extension, which has no revision.
 * @type {Record<string, { least: number, revision?: string, oauth?: AuthScenario["oauth"] }>}
 */
export const OTHER_AUTH_SCENARIOS = {
  "auth/2025-03-26-oauth-metadata-backcompat": { least: 9, revision: "2025-03-26" },
  "auth/2025-03-26-oauth-endpoint-fallback": { least: 4, revision: "2025-03-26" },
  "auth/client-credentials-basic": {
    least: 5,
    oauth: (context) => ({ ...credentials(context), grant: "client_credentials" }),
  },
};
