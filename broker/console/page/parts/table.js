import { el, refocus, update } from "./dom.js";

/** @import { Child } from "./dom.js" */

/**
 * @template Row
 * @typedef {[
 *   title: string,
 *   cell: (row: Row) => Child | Child[],
 *   className?: string,
 *   sortKey?: (row: Row) => number | string,
 * ]} Column
 */

/**
 * A table that changes only the cells that differ, so it can be read and used while it updates.
 * @template Row
 */
export class Table {
  element = el("div", { class: "scroll", tabindex: -1 });
  /** @type {Map<string, HTMLTableRowElement>} */
  #rows = new Map();
  #body = el("tbody");
  #table;
  #columns;
  #key;
  #placeholder;

  /**
   * @param {Column<Row>[]} columns
   * @param {(row: Row) => unknown} key Tells rows apart.
   * @param {HTMLElement} placeholder Shown when there are none.
   * @param {(column: Column<Row>) => Child} [heading]
   */
  constructor(columns, key, placeholder, heading = ([title]) => title) {
    this.#columns = columns;
    this.#key = key;
    this.#placeholder = placeholder;
    const titles = columns.map((it) => el("th", { scope: "col", class: it[2] }, heading(it)));
    const head = el("thead", {}, el("tr", {}, ...titles));
    this.#table = el("table", {}, head, this.#body);
  }

  /**
   * @param {Row[]} rows
   * @param {boolean} isWhole If some are missing, it does not claim that there are none.
   */
  show(rows, isWhole = true) {
    this.#placeholder.hidden = !isWhole;
    const focused = this.element.contains(document.activeElement) && document.activeElement;
    this.#fill(rows);
    if (!focused || this.element.contains(document.activeElement)) return;
    refocus(focused.isConnected ? focused : this.element); // Its row has moved, or is gone.
  }

  /** @param {Row[]} rows */
  #fill(rows) {
    const wanted = new Map(rows.map((row) => [JSON.stringify(this.#key(row)), row]));
    for (const [key, line] of this.#rows) {
      if (wanted.has(key)) continue;
      line.remove();
      this.#rows.delete(key);
    }
    [...wanted].forEach(([key, row], index) => {
      const line = this.#line(key);
      this.#columns.forEach(([, cell], i) => update(line.cells[i], ...[cell(row)].flat()));
      if (this.#body.rows[index] !== line) this.#body.insertBefore(line, this.#body.rows[index]);
    });
    const content = rows.length > 0 ? this.#table : this.#placeholder;
    if (this.element.firstChild !== content) this.element.replaceChildren(content);
  }

  /** @param {string} key */
  #line(key) {
    const line =
      this.#rows.get(key) ??
      el(
        "tr",
        {},
        ...this.#columns.map(([title, , name]) => el("td", { class: name, "data-title": title })),
      );
    this.#rows.set(key, line);
    return line;
  }
}
