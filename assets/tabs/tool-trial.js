// Trying a tool, from a form that is built from its input schema.

import { act } from "../lib/api.js";
import { h, slot } from "../lib/dom.js";
import * as kinds from "../lib/fields.js";
import { form } from "../lib/form.js";
import { button, folded } from "../lib/widgets.js";
import { drawResult } from "./tool-result.js";

/** @import { Field } from "../lib/fields.js" */
/** @import { Entry } from "../lib/types.js" */

/**
 * A string, exactly as it is typed. An empty one is sent if it is required, or if the person says so.
 * @param {string} name
 * @param {boolean} isRequired
 * @returns {kinds.Kind}
 */
function string(name, isRequired) {
  return () => {
    const element = /** @type {HTMLTextAreaElement} */ (kinds.line(undefined).element);
    const sendsEmpty = h("input", { type: "checkbox", "aria-label": `Send ${name} even if empty` });
    const extra = isRequired ? undefined : h("label", "check muted", sendsEmpty, "Send even if empty");
    return {
      element,
      extra,
      read: () => (element.value || isRequired || sendsEmpty.checked ? element.value : undefined),
    };
  };
}

/**
 * The schema without its `null`, by which many servers mark an argument as optional.
 * @param {Entry} schema
 * @returns {Entry}
 */
function withoutNull(schema) {
  const choices = [schema.anyOf ?? schema.oneOf ?? []].flat().filter((choice) => choice?.type !== "null");
  const inner = choices.length === 1 ? { ...choices[0], ...schema } : schema;
  const types = [inner.type].flat().filter((type) => type !== "null");
  return { ...inner, type: types.length === 1 ? types[0] : undefined };
}

/**
 * @param {Entry} schema
 * @param {kinds.Kind} ofString
 */
function kindOf(schema, ofString) {
  const options = schema.type === "boolean" ? [true, false] : schema.enum;
  if (Array.isArray(options)) {
    /** @param {unknown} option */
    const label = (option) =>
      typeof option === "string" && option ? option : (JSON.stringify(option) ?? "");
    return kinds.choice([undefined, ...options].map((option) => [option, label(option)]));
  }
  if (schema.type === "number" || schema.type === "integer") return kinds.number;
  return schema.type === "string" ? ofString : kinds.json;
}

/**
 * A schema is a stranger's, so nothing in it is taken to have its proper type.
 * @param {Entry} schema
 * @returns {Field[]}
 */
function fieldsOf({ properties, required }) {
  return Object.entries(properties ?? {}).map(([key, given]) => {
    const [schema, isRequired] = [
      withoutNull(Object(given)),
      Array.isArray(required) && required.includes(key),
    ];
    const kind = kindOf(schema, string(key, isRequired));
    return {
      key,
      label: key,
      kind,
      hint: typeof schema.description === "string" ? schema.description : undefined,
      example: JSON.stringify(schema.default) ?? (kind === kinds.json ? "JSON" : ""),
      isRequired,
    };
  });
}

/**
 * @param {string} id
 * @param {Entry} schema
 * @param {AbortSignal} signal Cancels a call that still runs.
 */
export function trial(id, schema, signal) {
  const [fields, result, place] = [fieldsOf(schema), slot(drawResult), h("div")];
  /** @type {() => Entry} */
  let typed = () => ({});

  /** @param {Entry} values */
  async function run(values) {
    result.show(null);
    result.show(await act("try_tool", { id, arguments: values }, signal));
    result.element.firstElementChild?.scrollIntoView({ block: "nearest" });
  }

  function showJson() {
    const field = { key: "all", label: "Arguments", kind: kinds.json };
    place.replaceChildren(form([field], { all: typed() }, "Run", ({ all = {} }) => run(all)).element);
    asJson.hidden = true;
  }

  const asJson = button("Edit as JSON", showJson, "quiet");
  if (fields.length === 0) {
    showJson();
  } else {
    const { element, draft } = form(fields, {}, "Run", run);
    place.append(element);
    typed = draft;
  }
  const title = h("div", "actions", h("h3", "grow", "Try it, through the gate"), asJson);
  return h(
    "section",
    "trial",
    title,
    place,
    result.element,
    folded("Input schema", JSON.stringify(schema, null, 2)),
  );
}
