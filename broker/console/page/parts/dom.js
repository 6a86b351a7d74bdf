// Elements are built from values, never parsed from strings, so users' text stays text.

/**
 * @typedef {Node | string | false | undefined} Child
 * @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes
 */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes] A function listens for the event that follows "on".
 * @param {Child[]} children
 */
export function el(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {string} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== undefined) element.setAttribute(name, String(value));
  }
  element.append(...children.filter((child) => child !== false && child !== undefined));
  return element;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Replaces what an element holds only if that differs, which keeps the selection. The focus stays
 * with the control that takes its holder's place.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function update(parent, ...children) {
  const fresh = el("div", {}, ...children).childNodes;
  const old = parent.childNodes;
  if (old.length === fresh.length && [...fresh].every((node, i) => node.isEqualNode(old[i])))
    return;
  const controls = () => [...parent.querySelectorAll("a, button, pre")];
  const focused = controls().findIndex((control) => control === document.activeElement);
  parent.replaceChildren(...fresh);
  refocus(controls()[focused]);
}

/** @param {Element | null | undefined} element */
export function refocus(element) {
  if (element instanceof HTMLElement) element.focus({ preventScroll: true });
}
