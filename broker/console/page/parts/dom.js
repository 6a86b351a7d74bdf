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
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== undefined) element.setAttribute(name, String(value));
  }
  // What is absent keeps its place as empty text, so that `update` can pair its neighbours.
  element.append(...children.map((child) => child || ""));
  return element;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Makes an element hold the like of these children. What it has is changed in place wherever that
 * can be, so the focus, the selection, a scrolled box and a click that has begun all survive.
 * @param {Element} parent
 * @param {Child[]} children New ones, which nothing else refers to. Of listeners, only `onclick`.
 */
export function update(parent, ...children) {
  copyChildren(parent, el("div", {}, ...children));
}

/** @type {(old: Node, fresh: Node) => void} */
function copyChildren(old, fresh) {
  const wanted = [...fresh.childNodes];
  while (old.childNodes.length > wanted.length) old.lastChild?.remove();
  wanted.forEach((node, i) => {
    const present = old.childNodes[i];
    if (!present) old.appendChild(node);
    else if (present.nodeName !== node.nodeName) present.replaceWith(node);
    else if (present instanceof Element) copyElement(present, /** @type {Element} */ (node));
    else if (present.nodeValue !== node.nodeValue) present.nodeValue = node.nodeValue;
  });
}

/** @type {(old: Element, fresh: Element) => void} */
function copyElement(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (old instanceof HTMLElement && fresh instanceof HTMLElement) old.onclick = fresh.onclick;
  copyChildren(old, fresh);
}

/** @param {Element | null | undefined} element */
export function refocus(element) {
  if (element instanceof HTMLElement) element.focus({ preventScroll: true });
}
