import { el, update } from "./dom.js";
import { byName, count } from "./format.js";
import { Pager } from "./pager.js";
import { Table } from "./table.js";
import { card, empty, textInput } from "./widgets.js";

/** @import { Column } from "./table.js" */

/**
 * @template Row
 * @typedef {object} Layout
 * @property {string} title
 * @property {Column<Row>[]} columns Those with a key can be sorted by, and if it is text, searched.
 *   The first must have one, and orders rows that are otherwise equal.
 * @property {HTMLElement} placeholder
 * @property {string} [sortBy] The title of the column that orders it at the start.
 * @property {number} [pageRows]
 * @property {HTMLElement[]} [tools]
 * @property {(rows: Row[]) => void} [showing] Is told of the rows on the page, before they are drawn.
 */

/**
 * A card with all rows of some kind, to search, sort and page through.
 * @template Row
 */
export class Directory {
  /** @type {Row[]} */
  #rows = [];
  #isWhole = true;
  #search;
  #noMatch = empty("Nothing matches the search.");
  #range = el("span", { class: "muted" });
  #pager = new Pager(() => this.#draw());
  #order;
  #layout;
  #table;

  /**
   * @param {Layout<Row>} layout
   * @param {(row: Row) => unknown} key Tells rows apart.
   * @param {HTMLElement[]} notices Stand above the rows.
   */
  constructor(layout, key, ...notices) {
    const { title, columns, placeholder, sortBy, tools = [] } = layout;
    this.#layout = layout;
    this.#order = { column: columns.find(([name]) => name === sortBy) ?? columns[0], sign: 1 };
    const nothing = el("div", {}, placeholder, this.#noMatch);
    this.#table = new Table(columns, key, nothing, (column) => this.#heading(column));
    this.#search = textInput({
      type: "search",
      hidden: true,
      placeholder: "Search",
      "aria-label": `Search ${title.toLowerCase()}`,
      oninput: () => this.#restart(),
    });
    const own = [this.#search, this.#range, this.#pager.element];
    this.element = card(title, [...own, ...tools], ...notices, this.#table.element);
  }

  /**
   * @param {Row[]} rows
   * @param {boolean} isWhole
   */
  show(rows, isWhole = true) {
    this.#rows = rows;
    this.#isWhole = isWhole;
    if (rows.length > 0) this.#search.hidden = false;
    return this.#draw();
  }

  /** @param {Column<Row>} column */
  #heading(column) {
    const [title, , className, key] = column;
    if (!key) return title;
    const onclick = () => {
      const first = className?.includes("number") ? -1 : 1;
      this.#order = { column, sign: this.#order.column === column ? -this.#order.sign : first };
      this.#restart();
    };
    return el("button", { class: "plain step", title: "Sort", onclick }, title);
  }

  #restart() {
    this.#pager.rewind();
    void this.#draw();
  }

  async #draw() {
    const { rows, start, total } = await this.#pager.read(
      async (page = "0") => this.#pageAt(Number(page)),
      (it) => it.rows,
    );
    const range = `${count(start + 1)}–${count(start + rows.length)} of ${count(total)}`;
    update(this.#range, total > rows.length && range);
    this.#layout.placeholder.hidden = this.#rows.length > 0;
    this.#noMatch.hidden = this.#rows.length === 0;
    this.#layout.showing?.(rows);
    this.#table.show(rows, this.#isWhole || this.#rows.length > 0);
    this.#markOrder();
  }

  #markOrder() {
    const { column, sign } = this.#order;
    const direction = sign > 0 ? "ascending" : "descending";
    this.element.querySelectorAll("th").forEach((cell, i) => {
      cell.ariaSort = this.#layout.columns[i] === column ? direction : null;
    });
  }

  /** @param {number} start */
  #pageAt(start) {
    const found = this.#found();
    const end = start + (this.#layout.pageRows ?? 50);
    const next = end < found.length ? `${end}` : undefined;
    return { rows: found.slice(start, end), start, total: found.length, next };
  }

  #found() {
    const { columns } = this.#layout;
    const wanted = this.#search.value.trim().toLowerCase();
    /** @param {Row} row */
    const matches = (row) =>
      columns.some(([, , , key]) => {
        const value = key?.(row);
        return typeof value === "string" && value.toLowerCase().includes(wanted);
      });
    const { column, sign } = this.#order;
    return this.#rows
      .filter(matches)
      .sort((a, b) => sign * compare(column, a, b) || compare(columns[0], a, b));
  }
}

/** @type {<Row>(column: Column<Row>, a: Row, b: Row) => number} */
function compare([, , , key], a, b) {
  const [x, y] = [key?.(a), key?.(b)];
  return typeof x === "number" && typeof y === "number" ? x - y : byName(`${x}`, `${y}`);
}

/**
 * @template Row
 * @param {string} title
 * @param {(row: Row) => number | undefined} value
 * @param {(value: number) => string} format
 * @returns {Column<Row>}
 */
export function countColumn(title, value, format = count) {
  /** @param {number | undefined} number */
  const shown = (number) =>
    number === undefined ? el("span", { class: "unknown" }, "–") : format(number);
  return [title, (row) => shown(value(row)), "number", (row) => value(row) ?? -1];
}

/**
 * @template Row
 * @param {string} title
 * @param {(row: Row) => string | undefined} value
 * @returns {Column<Row>}
 */
export function textColumn(title, value, className = "name") {
  return [title, value, className, (row) => value(row) ?? ""];
}
