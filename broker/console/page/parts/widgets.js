// The small pieces that the views share.

import { el } from "./dom.js";
import { domainName, typedDomain } from "./format.js";

/** @import { Child } from "./dom.js" */

const MAX_CHOICES = 1000;

export const QUEUED = "Queued here. It goes to the master as soon as that can be reached.";

/**
 * @param {string} title
 * @param {Child[]} tools Shown beside the title.
 * @param {Child[]} body
 */
export function card(title, tools, ...body) {
  const head = el("header", {}, el("h2", {}, title), el("div", { class: "tools" }, ...tools));
  return el("section", { class: "card", "aria-label": title }, head, ...body);
}

/**
 * @param {string} label
 * @param {string} value
 * @param {Child} [detail]
 */
export function tile(label, value, detail) {
  return el(
    "div",
    { class: "tile" },
    el("span", { class: "muted" }, label),
    el("strong", {}, value),
    el("span", { class: "detail" }, detail),
  );
}

/**
 * @param {string} text
 * @param {"good" | "warn" | "bad" | "info" | ""} [tone]
 */
export function badge(text, tone = "") {
  return el("span", { class: `badge ${tone}` }, text);
}

/**
 * @param {string} label
 * @param {() => unknown} onclick
 */
export const button = (label, onclick) => el("button", { type: "button", onclick }, label);

/** @param {{ problem?: string }} row */
export const problem = (row) => row.problem && el("div", { class: "problem" }, row.problem);

/**
 * What stands in place of nothing.
 * @param {string} text
 * @param {string} [command] One that would put something there.
 */
export function empty(text, command) {
  return el("div", { class: "empty" }, el("p", {}, text), command && el("code", {}, command));
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export function field(label, control) {
  return el("label", { class: "field" }, el("span", {}, label), control);
}

/**
 * @param {string} label
 * @param {HTMLInputElement} box
 */
export const check = (label, box) => el("label", { class: "check" }, box, label);

/** @param {import("./dom.js").Attributes} attributes */
export function textInput(attributes) {
  const plain = { type: "text", autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  return el("input", { ...plain, ...attributes });
}

/**
 * @param {string} className
 * @param {() => unknown} submit
 * @param {Child[]} children
 */
export function form(className, submit, ...children) {
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    submit();
  };
  return el("form", { class: className, onsubmit }, ...children);
}

/**
 * A choice of the known domains, of all of them, or of one typed in: a `*` rule routes names that
 * the node cannot list. It belongs in a form, whose submission applies a typed name.
 */
export class DomainPicker {
  #typed = textInput({});
  #values;
  #select;

  /**
   * @param {string[]} known
   * @param {string | undefined} chosen
   * @param {() => void} picked Called when a listed one is chosen.
   */
  constructor(known, chosen, picked) {
    const names = known.slice(0, MAX_CHOICES);
    if (chosen !== undefined && !names.includes(chosen)) names.push(chosen);
    this.#values = [undefined, ...names];
    const labels = ["All domains", ...names.map(domainName), "Another…"];
    const other = field("Its name", this.#typed);
    other.hidden = true;
    const onchange = () => {
      other.hidden = !this.#isTyped;
      if (this.#isTyped) this.#typed.focus();
      else picked();
    };
    const options = labels.map((label) => el("option", {}, label));
    this.#select = el("select", { id: "domain", onchange }, ...options);
    this.#select.selectedIndex = this.#values.indexOf(chosen);
    this.elements = [field("Domain", this.#select), other];
  }

  /** @returns {boolean} */
  get #isTyped() {
    return this.#select.selectedIndex === this.#values.length;
  }

  /** Nothing stands for all domains. */
  get value() {
    return this.#isTyped
      ? typedDomain(this.#typed.value.trim())
      : this.#values[this.#select.selectedIndex];
  }
}
