// The small pieces that the views share.

import { el, update } from "./dom.js";
import { domainName } from "./format.js";

/** @import { Child } from "./dom.js" */

const MAX_CHOICES = 200;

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
 * @param {import("./dom.js").Attributes} attributes
 */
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

/** A line that reports how something went, and takes no room while there is nothing to say. */
export class Outcome {
  element = el("p", { class: "outcome", role: "status" });

  /** @param {string} text */
  say(text) {
    this.element.classList.remove("problem");
    update(this.element, text || undefined);
  }

  /** @param {unknown} error Nothing clears the line. */
  report(error) {
    this.element.classList.add("problem");
    update(
      this.element,
      error ? String(error instanceof Error ? error.message : error) : undefined,
    );
  }

  /** @param {() => Promise<string>} action Resolves to what should be said. */
  async of(action) {
    try {
      this.say(await action());
    } catch (error) {
      this.report(error);
    }
  }
}

/**
 * A choice of the known domains, of all of them, or of one typed in: a `*` rule routes names that
 * the node cannot list.
 * @param {string[]} known
 * @param {string | undefined} chosen
 * @param {(domain: string | undefined) => void} choose
 */
export function domainPicker(known, chosen, choose) {
  const names = known.slice(0, MAX_CHOICES);
  if (chosen !== undefined && !names.includes(chosen)) names.push(chosen);
  const values = [undefined, ...names];
  const labels = ["All domains", ...names.map(domainName), "Another…"];
  const onchange = () => {
    if (select.selectedIndex < values.length) return choose(values[select.selectedIndex]);
    const name = textInput({ id: "domain", onchange: () => choose(name.value.trim()) });
    select.replaceWith(name);
    name.focus();
  };
  const options = labels.map((label) => el("option", {}, label));
  /** @type {HTMLSelectElement} */
  const select = el("select", { id: "domain", onchange }, ...options);
  select.selectedIndex = values.indexOf(chosen);
  return field("Domain", select);
}

/** Previous and Next over the protocol's pages. */
export class Pager {
  /** @type {string[]} */
  #trail = [];
  /** @type {string | undefined} */
  #next;
  #back;
  #forward;

  /** @param {() => void} reload */
  constructor(reload) {
    /** @type {(label: string, move: () => unknown) => HTMLButtonElement} */
    const button = (label, move) => {
      const onclick = () => {
        move();
        this.#next = undefined;
        reload();
      };
      return el("button", { type: "button", onclick }, label);
    };
    this.#back = button("Previous", () => this.#trail.pop());
    this.#forward = button("Next", () => this.#next && this.#trail.push(this.#next));
    this.element = el("span", { class: "tools", hidden: true }, this.#back, this.#forward);
  }

  /** The `page` to ask for. */
  get page() {
    return this.#trail.at(-1);
  }

  /** @param {string | undefined} next From the reply for `page`. */
  arrived(next) {
    this.#next = next;
    this.#back.disabled = this.#trail.length === 0;
    this.#forward.disabled = !next;
    this.element.hidden = this.#back.disabled && this.#forward.disabled;
  }
}
