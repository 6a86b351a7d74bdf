// Fields that several forms share.

import { el } from "./dom.js";
import { field, textInput } from "./widgets.js";

/** @import { Child } from "./dom.js" */

/** A payload as text, with its content type and headers folded away. */
export class PayloadFields {
  #text = el("textarea", { rows: 2, spellcheck: "false" });
  #contentType = textInput({ placeholder: "application/json" });
  #headers = el("textarea", { rows: 2, spellcheck: "false", placeholder: "name: value" });
  data = field("Data", this.#text);

  /** @param {Child[]} more */
  options(...more) {
    const fields = [field("Content type", this.#contentType), field("Headers", this.#headers)];
    const summary = el("summary", {}, "More options");
    const details = el("details", {}, summary, el("div", { class: "pile" }, ...fields, ...more));
    // A browser refuses a form in silence if the field at fault is folded away.
    details.addEventListener("invalid", () => (details.open = true), { capture: true });
    return details;
  }

  /** Throws if the headers cannot be read. */
  get value() {
    return {
      data: this.#text.value,
      contentType: this.#contentType.value.trim() || undefined,
      headers: parseHeaders(this.#headers.value),
    };
  }
}

/** @param {string} text */
function parseHeaders(text) {
  /** @type {Map<string, string>} */
  const headers = new Map();
  for (const line of text.split("\n").filter((it) => it.trim())) {
    const colon = line.indexOf(":");
    const name = line.slice(0, Math.max(colon, 0)).trim();
    if (!name) throw new Error(`"${line}" is not a header. Write "name: value", one to a line.`);
    if (headers.has(name)) throw new Error(`The header "${name}" is given twice. Give it once.`);
    headers.set(name, line.slice(colon + 1).trim());
  }
  return headers.size > 0 ? Object.fromEntries(headers) : undefined;
}

/** @param {{ element: HTMLElement }[]} fields */
export const fieldRow = (...fields) =>
  el("div", { class: "row" }, ...fields.map((it) => it.element));

/** A line of text. Its value is undefined while it is empty. */
export class TextField {
  #input;

  /**
   * @param {string} label
   * @param {import("./dom.js").Attributes} [attributes]
   */
  constructor(label, attributes = {}) {
    this.#input = textInput(attributes);
    this.element = field(label, this.#input);
  }

  get value() {
    return this.#input.value.trim() || undefined;
  }
}

/** A whole number. Its value is undefined while it is empty. */
export class NumberField {
  #input;

  /**
   * @param {string} label
   * @param {import("./dom.js").Attributes} [attributes]
   */
  constructor(label, attributes = {}) {
    this.#input = el("input", { type: "number", ...attributes });
    this.element = field(label, this.#input);
  }

  /** @returns {number | undefined} */
  get value() {
    return this.#input.value === "" ? undefined : this.#input.valueAsNumber;
  }
}

/** A span of time, typed in seconds and read in the protocol's milliseconds. */
export class SecondsField extends NumberField {
  /**
   * @param {string} label
   * @param {number} [millis]
   */
  constructor(label, millis) {
    super(`${label} in seconds`, { min: 0, step: "any", value: millis && millis / 1000 });
  }

  /** @override */
  get value() {
    return super.value && Math.round(super.value * 1000);
  }
}
