// Lines over time. The node keeps no history, so they cover what this page has watched.

import { svg } from "./dom.js";
import { brief, clock } from "./format.js";

const MAX_POINTS = 600;
const SPARK_POINTS = 60;
const LONGEST_STEP_MS = 8000;

export class Series {
  /**
   * No line leads to a point that is not `joined`: what came before it is not known.
   * @type {{ time: number, value: number, joined: boolean }[]}
   */
  points = [];
  #isInterrupted = false;

  /** @param {number} value */
  add(value) {
    const time = Date.now();
    const step = time - (this.points.at(-1)?.time ?? 0);
    this.points.push({ time, value, joined: !this.#isInterrupted && step < LONGEST_STEP_MS });
    this.#isInterrupted = false;
    if (this.points.length > MAX_POINTS) this.points.shift();
  }

  /** Notes that a reading could not be taken. */
  interrupt() {
    this.#isInterrupted = true;
  }

  get last() {
    return this.points.at(-1)?.value;
  }
}

/**
 * @typedef {Series["points"]} Points
 * @typedef {{ from: number, to: number, top: number, width: number, height: number }} Scale
 */

/**
 * @param {Points} points
 * @param {Scale} scale
 * @param {string} tone
 * @param {boolean} isFilled
 */
function traces(points, scale, tone, isFilled) {
  const starts = points.flatMap(({ joined }, i) => (i === 0 || !joined ? [i] : []));
  return starts.map((start, i) => trace(points.slice(start, starts[i + 1]), scale, tone, isFilled));
}

/** @type {(...like: Parameters<typeof traces>) => SVGElement | undefined} */
function trace(points, { from, to, top, width, height }, tone, isFilled) {
  if (points.length < 2) return undefined;
  const xs = points.map(({ time }) => (((time - from) / (to - from)) * width).toFixed(1));
  const line = points.map(({ value }, i) => `${xs[i]},${(height * (1 - value / top)).toFixed(1)}`);
  const area = [`${xs[0]},${height}`, ...line, `${xs.at(-1)},${height}`];
  return svg(
    "g",
    { class: `trace ${tone}` },
    isFilled && svg("polygon", { points: area.join(" ") }),
    svg("polyline", { points: line.join(" ") }),
  );
}

/**
 * The least of 2, 4, 6, 10, 20… that holds every value, so that its half is whole too.
 * @param {Points} points
 */
function ceiling(points) {
  const most = Math.max(1, ...points.map(({ value }) => value));
  const decade = 10 ** Math.floor(Math.log10(most));
  return decade * ([2, 4, 6].find((step) => step * decade >= most) ?? 10);
}

/** @param {Series} series */
export function sparkline(series) {
  const points = series.points.slice(-SPARK_POINTS);
  const [from, to] = [points[0]?.time ?? 0, points.at(-1)?.time ?? 0];
  const scale = { from, to, top: ceiling(points), width: 100, height: 24 };
  return svg(
    "svg",
    { class: "spark", viewBox: "0 0 100 24", preserveAspectRatio: "none", "aria-hidden": "true" },
    ...traces(points, scale, "info", true),
  );
}

/**
 * @param {string} label
 * @param {{ series: Series, tone: string }[]} lines The first is filled.
 * @param {number} fullWidth In pixels.
 */
export function chart(label, lines, fullWidth) {
  const [left, width, height] = [44, Math.max(fullWidth - 48, 200), 150];
  const points = lines.flatMap(({ series }) => series.points);
  const to = Date.now();
  const from = Math.min(points[0]?.time ?? to, to - 20_000);
  const scale = { from, to, top: ceiling(points), width, height };
  const grid = [0, 0.5, 1].flatMap((part) => {
    const y = height * (1 - part);
    return [
      svg("line", { x1: 0, x2: width, y1: y, y2: y }),
      svg("text", { x: -8, y: y + 4, "text-anchor": "end" }, brief(scale.top * part)),
    ];
  });
  return svg(
    "svg",
    { role: "img", "aria-label": label, viewBox: `${-left} -10 ${width + 48} ${height + 34}` },
    ...grid,
    svg("text", { x: 0, y: height + 18 }, clock(from)),
    svg("text", { x: width, y: height + 18, "text-anchor": "end" }, clock(to)),
    ...lines.flatMap(({ series, tone }, i) => traces(series.points, scale, tone, i === 0)),
  );
}
