// The shapes of the gateway's reports (src/console/). Only the type checker reads this file.

/**
 * Part of a config file, as it is written. Keys that the page does not know are kept.
 * @typedef {Record<string, any>} Entry
 */

/**
 * @typedef {object} Tool
 * @property {string} id
 * @property {string} key A name that outlasts any alias.
 * @property {string} name
 * @property {string} summary
 * @property {string} category
 * @property {boolean} enabled
 * @property {boolean} hot
 * @property {boolean} hidden
 * @property {string[]} policy The ids of the entries that cover it.
 * @property {string} [held] Why a pin holds it back.
 * @property {string} [upstream]
 * @property {string} [tool] Its name at its upstream.
 * @property {boolean} [isManagement]
 * @property {"gateway" | "reference"} [mode] For a tool of the register.
 * @property {boolean} [canRun]
 */

/** @typedef {{ name: string, description: string, state: "on" | "partly on" | "off" }} Preset */

/**
 * @typedef {object} Toolbox
 * @property {string} edition
 * @property {Tool[]} tools
 * @property {{ id: string, isOn: boolean }[]} metaTools
 * @property {Record<string, string[]>} flaws What `check` warns of, by policy entry.
 * @property {Preset[]} presets
 * @property {number} surfaceTools
 * @property {number} surfaceBytes
 * @property {number} allBytes
 */

/**
 * @typedef {object} Server
 * @property {string} id
 * @property {"disabled" | "idle" | "starting" | "connected" | "down" | "invalid" | "elsewhere"} state
 * @property {number} tools
 * @property {string | null} [revision]
 * @property {string | null} [lastError]
 */

/**
 * @typedef {object} Status
 * @property {string} home
 * @property {string} edition Changes when the toolbox may have.
 * @property {{ path: string, text: string, stopsCalls: boolean }[]} problems
 * @property {string[]} warnings
 * @property {string | null} wrapped
 * @property {Server[]} servers
 * @property {string[]} unserved The ids of the valid upstreams that only other gateways serve.
 * @property {Entry[]} upstreams
 * @property {string} default
 * @property {Entry[]} policy
 * @property {string[]} waiting The ids of the tickets.
 * @property {{ enabled: boolean, path: string, arguments: boolean, length: number }} log
 * @property {Entry} [settings]
 * @property {Entry} [auth]
 * @property {Record<string, number>} defaultLimits
 */

/** @typedef {Status & { toolbox: Toolbox }} State */

/**
 * A part of the page. `update` is called with each new state, and redraws only what differs.
 * @typedef {{ element: HTMLElement, update: (state: State) => void | Promise<void> }} View
 */

export {};
