// Lines over time. The node keeps no history, so they cover what this page has watched.

import { svg } from "./dom.js";
import { brief, clock } from "./format.js";

const MAX_POINTS = 600;
const SPARK_POINTS = 60;

export class Series {
  /** @type {{ time: number, value: number }[]} */
  points = [];

  /** @param {number} value */
  add(value) {
    this.points.push({ time: Date.now(), value });
    if (this.points.length > MAX_POINTS) this.points.shift();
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
    trace(points, scale, "info", true),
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
  const to = points.at(-1)?.time ?? Date.now();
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
    ...lines.map(({ series, tone }, i) => trace(series.points, scale, tone, i === 0)),
  );
}
