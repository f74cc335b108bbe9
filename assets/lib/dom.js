// Building and updating elements. A string only ever becomes a text node or an attribute's value, never markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[]} Child */

/**
 * A function among the attributes is a listener, as in `onclick`. `false` and absent children are left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, unknown> | string} [attributes] Or just the classes.
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  const named = typeof attributes === "string" ? { class: attributes || null } : attributes;
  for (const [name, value] of Object.entries(named)) {
    if (typeof value === "function") {
      element.addEventListener(name.slice(2), /** @type {EventListener} */ (value));
    } else if (value != null && (value !== false || name.startsWith("aria-"))) {
      element.setAttribute(name, String(value));
    }
  }
  for (const child of children.flat()) {
    if (child || child === 0) element.append(typeof child === "number" ? String(child) : child);
  }
  return element;
}

/** @type {WeakMap<Element, Map<string, Element>>} */
const drawn = new WeakMap();

/** @param {Element} control */
export const nameOf = (control) => control.ariaLabel ?? control.textContent;

/**
 * Makes `parent` hold an element for each item. One whose item is the same as last time is left alone, so `draw`
 * may depend on nothing else that changes. The focus stays with the control of the same name.
 * @template Item
 * @param {Element} parent
 * @param {Item[]} items
 * @param {(item: Item) => Element} draw
 */
export function sync(parent, items, draw) {
  const [before, focused] = [drawn.get(parent), document.activeElement];
  /** @type {Map<string, Element>} */
  const after = new Map();
  for (const item of items) {
    const key = JSON.stringify(item);
    after.set(key, before?.get(key) ?? draw(item));
  }
  drawn.set(parent, after);

  let focusedPlace = -1;
  for (const [place, [key, element]] of [...(before ?? [])].entries()) {
    if (element.contains(focused)) focusedPlace = place;
    if (!after.has(key)) element.remove();
  }
  let next = parent.firstElementChild;
  for (const element of after.values()) {
    if (element === next) next = next.nextElementSibling;
    else parent.insertBefore(element, next);
  }
  if (focused && focusedPlace >= 0 && !focused.isConnected) {
    const controls = parent.children[focusedPlace]?.querySelectorAll("button") ?? [];
    [...controls].find((control) => nameOf(control) === nameOf(focused))?.focus();
  }
}

/**
 * A place that shows one value, and is redrawn when that changes.
 * @template Value
 * @param {(value: Value) => Element} draw
 */
export function slot(draw) {
  const element = h("div", "slot");
  /** @param {Value | null | undefined} value */
  const show = (value) => sync(element, value == null ? [] : [value], draw);
  return { element, show };
}

const PAGE = 32;

/**
 * The up and down arrows go to the same control of the next row. Rows are aligned at their ends.
 * @param {KeyboardEvent} event
 */
function stepThroughRows(event) {
  const row = document.activeElement?.closest("li");
  if (!row || (event.key !== "ArrowDown" && event.key !== "ArrowUp")) return;
  const next = event.key === "ArrowDown" ? row.nextElementSibling : row.previousElementSibling;
  const [own, theirs] = [row, next].map((one) => [...(one?.querySelectorAll("button") ?? [])].reverse());
  const target = theirs[own.findIndex((control) => control.matches(":focus"))];
  if (!target) return;
  event.preventDefault();
  target.focus();
}

/**
 * A list that draws only as far as it has been scrolled, so that its length costs nothing.
 * @template Item
 * @param {(item: Item) => Element} draw
 */
export function longList(draw) {
  const [rows, end] = [h("ul", { class: "rows", onkeydown: stepThroughRows }), h("div")];
  /** @type {Item[]} */
  let items = [];
  let shown = PAGE;
  const observer = new IntersectionObserver(
    (sightings) => {
      if (!sightings.at(-1)?.isIntersecting || shown >= items.length) return;
      shown += PAGE;
      show(items);
    },
    { rootMargin: "400px" },
  );

  /** @param {Item[]} latest */
  function show(latest, { fromStart = false } = {}) {
    items = latest;
    if (fromStart) shown = PAGE;
    sync(rows, items.slice(0, shown), draw);
    // Observing anew reports an end that is still in sight.
    observer.disconnect();
    if (shown < items.length) observer.observe(end);
  }
  return { element: h("div", "", rows, end), show };
}
