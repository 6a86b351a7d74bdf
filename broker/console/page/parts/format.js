const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const time = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const date = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

/** Orders names as a person would: ship-2 comes before ship-10. */
export const byName = new Intl.Collator(undefined, { numeric: true }).compare;

/** @param {number} number */
export const count = (number) => whole.format(number);

/** @param {number} number */
export const brief = (number) => compact.format(number);

/** @param {number} millis Since 1970. */
export const clock = (millis) => time.format(millis);

/**
 * The time of day, with the date unless that is today's.
 * @param {number} millis Since 1970.
 */
export function moment(millis) {
  const day = date.format(millis);
  return day === date.format(Date.now()) ? clock(millis) : `${day} ${clock(millis)}`;
}

/** @param {string} domain */
export const domainName = (domain) => domain || "(default)";

/** @param {string} [name] As typed, perhaps as `domainName` shows it. */
export const typedDomain = (name = "") => (name === domainName("") ? "" : name);

/** @param {{ domain: string, queue: string }} place */
export const queueName = ({ domain, queue }) => (domain ? `${queue} in ${domain}` : queue);

/**
 * @param {number} number
 * @param {string} noun One that takes an s.
 */
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/**
 * @param {number} amount
 * @param {[unit: string, size: number][]} units Largest first.
 */
function scaled(amount, units) {
  const [unit, size] = units.find(([, size]) => amount >= size) ?? units[units.length - 1];
  return `${short.format(amount / size)} ${unit}`;
}

/** @param {number} amount */
export function bytes(amount) {
  return scaled(Math.round(amount), [
    ["GB", 1e9],
    ["MB", 1e6],
    ["kB", 1e3],
    ["B", 1],
  ]);
}

/** @param {number} millis */
export function duration(millis) {
  return scaled(millis, [
    ["d", 86_400_000],
    ["h", 3_600_000],
    ["min", 60_000],
    ["s", 1000],
    ["ms", 1],
  ]);
}

/**
 * @param {string} text
 * @param {number} length
 */
export function clip(text, length) {
  return text.length <= length ? text : `${text.slice(0, length)}…`;
}
