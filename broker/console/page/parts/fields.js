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
    return el("details", {}, summary, el("div", { class: "pile" }, ...fields, ...more));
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

/** A whole number that may be left empty. */
export class NumberField {
  #input;
  #scale;

  /**
   * @param {string} label
   * @param {{ min?: number, scale?: number }} [options] `scale` turns its unit into the protocol's.
   */
  constructor(label, { min, scale = 1 } = {}) {
    this.#input = el("input", { type: "number", min });
    this.#scale = scale;
    this.element = field(label, this.#input);
  }

  get value() {
    return this.#input.value === "" ? undefined : this.#input.valueAsNumber * this.#scale;
  }
}
