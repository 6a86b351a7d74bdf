import { el, refocus, update } from "./dom.js";
import { count } from "./format.js";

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

const MAX_ROWS = 200;

/**
 * A table that changes only the cells that differ, so it can be read and used while it updates.
 * @template Row
 */
export class Table {
  element = el("div", { class: "scroll", tabindex: -1 });
  /** @type {Map<string, HTMLTableRowElement>} */
  #rows = new Map();
  #body = el("tbody");
  #more = el("caption");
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
    this.#table = el("table", {}, this.#more, head, this.#body);
  }

  /** @param {Row[]} rows */
  show(rows) {
    const focused = this.element.contains(document.activeElement) && document.activeElement;
    this.#fill(rows);
    if (!focused || this.element.contains(document.activeElement)) return;
    refocus(focused.isConnected ? focused : this.element); // Its row has moved, or is gone.
  }

  /** @param {Row[]} rows */
  #fill(rows) {
    const wanted = new Map(
      rows.slice(0, MAX_ROWS).map((row) => [JSON.stringify(this.#key(row)), row]),
    );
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
    update(this.#more, rows.length > MAX_ROWS && `and ${count(rows.length - MAX_ROWS)} more`);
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
