import { el } from "./dom.js";
import { count } from "./format.js";
import { Table } from "./table.js";
import { card, empty, Outcome, Pager, textInput } from "./widgets.js";

/** @import { Column } from "./table.js" */

const PAGE = 50;
const collator = new Intl.Collator(undefined, { numeric: true });

/**
 * @template Row
 * @typedef {object} Layout
 * @property {string} title
 * @property {Column<Row>[]} columns Those with a key can be sorted by, and if it is text, searched.
 * @property {HTMLElement} placeholder
 * @property {(rows: Row[]) => void} [showing] Is told of the rows on the page, before they are drawn.
 */

/**
 * A card with all rows of some kind, to search, sort and page through.
 * @template Row
 */
export class Directory {
  outcome = new Outcome();
  /** @type {Row[]} */
  #rows = [];
  #search;
  #noMatch = empty("Nothing matches the search.");
  #pager = new Pager(() => this.#draw());
  #order;
  #layout;
  #table;

  /**
   * @param {Layout<Row>} layout
   * @param {(row: Row) => unknown} key Tells rows apart.
   */
  constructor(layout, key) {
    const { title, columns, placeholder } = layout;
    this.#layout = layout;
    this.#order = { column: columns[0], sign: 1 };
    this.#noMatch.hidden = true;
    const nothing = el("div", {}, placeholder, this.#noMatch);
    this.#table = new Table(columns, key, nothing, (column) => this.#heading(column));
    this.#search = textInput({
      type: "search",
      placeholder: "Search",
      "aria-label": `Search ${title.toLowerCase()}`,
      oninput: () => this.#restart(),
    });
    const tools = [this.#search, this.#pager.element];
    this.element = card(title, tools, this.outcome.element, this.#table.element);
  }

  /** @param {Row[]} rows */
  show(rows) {
    this.#rows = rows;
    return this.#draw();
  }

  /** @param {Column<Row>} column */
  #heading(column) {
    const [title, , className, key] = column;
    if (!key) return title;
    const onclick = () => {
      const first = className?.includes("number") ? -1 : 1;
      const sign = this.#order.column === column ? -this.#order.sign : first;
      this.#order = { column, sign };
      for (const cell of this.element.querySelectorAll("th")) {
        cell.ariaSort = cell.contains(button) ? (sign > 0 ? "ascending" : "descending") : null;
      }
      this.#restart();
    };
    const button = el("button", { class: "plain step", title: "Sort", onclick }, title);
    return button;
  }

  #restart() {
    this.#pager.rewind();
    void this.#draw();
  }

  async #draw() {
    const { rows } = await this.#pager.read(
      async (page = "0") => {
        const [found, start] = [this.#found(), Number(page)];
        const next = start + PAGE < found.length ? `${start + PAGE}` : undefined;
        return { rows: found.slice(start, start + PAGE), next };
      },
      (it) => it.rows,
    );
    this.#layout.placeholder.hidden = this.#rows.length > 0;
    this.#noMatch.hidden = this.#rows.length === 0;
    this.#layout.showing?.(rows);
    this.#table.show(rows);
  }

  #found() {
    const wanted = this.#search.value.trim().toLowerCase();
    /** @param {Row} row */
    const matches = (row) =>
      this.#layout.columns.some(([, , , key]) => {
        const value = key?.(row);
        return typeof value === "string" && value.toLowerCase().includes(wanted);
      });
    const { column, sign } = this.#order;
    const key = column[3] ?? (() => 0);
    return this.#rows.filter(matches).sort((a, b) => sign * compare(key(a), key(b)));
  }
}

/** @type {(a: number | string, b: number | string) => number} */
const compare = (a, b) =>
  typeof a === "number" && typeof b === "number" ? a - b : collator.compare(`${a}`, `${b}`);

/**
 * @template Row
 * @param {string} title
 * @param {(row: Row) => number | undefined} value
 * @param {(value: number) => string} format
 * @returns {Column<Row>}
 */
export function countColumn(title, value, format = count) {
  /** @param {number | undefined} number */
  const shown = (number) => (number === undefined ? "–" : format(number));
  return [title, (row) => shown(value(row)), "number", (row) => value(row) ?? -1];
}

/**
 * @template Row
 * @param {string} title
 * @param {(row: Row) => string | undefined} value
 * @returns {Column<Row>}
 */
export function textColumn(title, value, className = "") {
  return [title, value, className, (row) => value(row) ?? ""];
}
