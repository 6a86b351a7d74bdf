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
  #isBusy = false;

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

  /**
   * Does nothing while an earlier action is under way.
   * @param {() => Promise<string>} action Resolves to what should be said.
   */
  async of(action) {
    if (this.#isBusy) return;
    this.#isBusy = true;
    this.say("");
    try {
      this.say(await action());
    } catch (error) {
      this.report(error);
    }
    this.#isBusy = false;
  }

  /**
   * A form whose outcome this is, until its fields are edited.
   * @param {() => Promise<string>} action
   * @param {Child[]} children
   */
  form(action, ...children) {
    const fields = form("stack", () => this.of(action), ...children);
    fields.addEventListener("input", () => this.say(""));
    return fields;
  }
}

/**
 * A button that does something once at a time, and reports how it went.
 * @param {string} label
 * @param {Outcome} outcome
 * @param {() => Promise<string>} action
 * @param {string} [question] Asked first, for what cannot be undone.
 */
export function actionButton(label, outcome, action, question) {
  const onclick = () => (!question || confirm(question)) && outcome.of(action);
  return el("button", { type: "button", class: question && "danger", onclick }, label);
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
    return this.#isTyped ? this.#typed.value.trim() : this.#values[this.#select.selectedIndex];
  }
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
      return el("button", { type: "button", class: "step", onclick }, label);
    };
    this.#back = button("Previous", () => this.#trail.pop());
    this.#forward = button("Next", () => this.#next && this.#trail.push(this.#next));
    this.element = el("span", { class: "tools", hidden: true }, this.#back, this.#forward);
  }

  /**
   * Reads the present page, or the last before it that has anything left.
   * @template {{ next?: string }} Reply
   * @param {(page: string | undefined) => Promise<Reply>} ask
   * @param {(reply: Reply) => unknown[]} rowsOf
   * @returns {Promise<Reply>}
   */
  async read(ask, rowsOf) {
    const page = this.#trail.at(-1);
    const reply = await ask(page);
    if (page !== this.#trail.at(-1)) return this.read(ask, rowsOf);
    if (rowsOf(reply).length === 0 && !reply.next && this.#trail.pop()) {
      return this.read(ask, rowsOf);
    }
    this.#next = reply.next;
    this.#back.disabled = this.#trail.length === 0;
    this.#forward.disabled = !reply.next;
    this.element.hidden = this.#back.disabled && this.#forward.disabled;
    return reply;
  }

  rewind() {
    this.#trail = [];
  }
}
