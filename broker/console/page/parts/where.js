// The query box's language, which is read into the protocol's `where`:
//
//   any  = all {"or" all}
//   all  = term {"and" term}
//   term = "not" term | "(" any ")" | name ["[" [value] ".." [value] "]"]

/** @import { Where } from "../../../../client/js/src/api.js" */

const TOKEN = /"(?:[^"\\]|\\.)*"|\.\.|(?:[^\s"()[\].]|\.(?!\.))+|\S/g;
const RESERVED = /^(?:and|or|not|\.\.|["()[\]])$/i;
const NUMBER = /^-?\d+(\.\d+)?$/;
const MAX_CHARS = 4096;

/**
 * @param {string} text
 * @returns {Where}
 */
export function parseWhere(text) {
  if (text.trimStart().startsWith("{")) return JSON.parse(text);
  if (text.length > MAX_CHARS) throw new Error(`A query has at most ${MAX_CHARS} characters.`);
  const tokens = [...(text.match(TOKEN) ?? [])];

  /** @param {string} word */
  const at = (word) => tokens[0]?.toLowerCase() === word;
  /** @param {string} word */
  const take = (word) => at(word) && tokens.shift();
  /** @param {string} wanted */
  const unexpected = (wanted) =>
    new Error(
      `Expected ${wanted}, but ${tokens.length ? `found ${tokens[0]}` : "the query ends"}.`,
    );
  /** @param {string} word */
  const expect = (word) => {
    if (!take(word)) throw unexpected(word);
  };

  /**
   * @param {string} what
   * @returns {string}
   */
  const word = (what) => {
    if (tokens.length === 0 || RESERVED.test(tokens[0])) throw unexpected(what);
    const [token] = tokens.splice(0, 1);
    return token.startsWith('"') ? JSON.parse(token) : token;
  };

  /** @param {string} end The token that follows a bound. */
  const bound = (end) => {
    const value = at(end) ? undefined : NUMBER.test(tokens[0]) ? Number(word("")) : word("a value");
    expect(end);
    return value;
  };

  /** @returns {Where} */
  const term = () => {
    if (take("not")) return { not: term() };
    if (take("(")) {
      const inner = any();
      expect(")");
      return inner;
    }
    const set = word("a set's name");
    return take("[") ? { set, from: bound(".."), to: bound("]") } : set;
  };

  /** @type {(joint: "and" | "or", part: () => Where) => Where} */
  const chain = (joint, part) => {
    const parts = [part()];
    while (take(joint)) parts.push(part());
    if (parts.length === 1) return parts[0];
    return joint === "and" ? { and: parts } : { or: parts };
  };
  const any = () => chain("or", () => chain("and", term));

  const where = any();
  if (tokens.length > 0) throw unexpected("and, or, or the end");
  return where;
}

/**
 * @param {Where} where
 * @returns {string[]}
 */
export function setsOf(where) {
  if (typeof where === "string") return [where];
  if ("set" in where) return [where.set];
  if ("not" in where) return setsOf(where.not);
  return ("and" in where ? where.and : "or" in where ? where.or : []).flatMap(setsOf);
}
