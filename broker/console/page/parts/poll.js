// Reading again and again, and owning up when what is shown is no longer current.

import { Alarm } from "../../../../client/js/src/time.js";
import { Outcome } from "./outcome.js";

const PERIOD_MS = 1000;
const MAX_PAUSE_MS = 5000;
const OVERDUE_MS = 2500;
const REFUSED_PAUSE_MS = 60_000;

export const OVERDUE = new Error("The answer is overdue, so this may be out of date.");

/**
 * Asking again would only add to the node's count of refused requests.
 * @param {any} error
 */
export const isRefusal = (error) => ["forbidden", "bad_request"].includes(error?.code);

/**
 * Runs `read` now and about every second, one at a time. It rests three times as long as a slow
 * answer took, and altogether while the tab is hidden, so the page never weighs on a busy node.
 * @param {AbortSignal} signal
 * @param {() => Promise<unknown>} read
 * @param {(error: unknown) => void} report Gets `undefined` after a success, the error after a
 *   failure, and OVERDUE while a read takes long.
 * @returns {() => void} Runs it again without the rest.
 */
export function poll(signal, read, report) {
  const alarm = new Alarm();
  const again = () => alarm.ring();
  signal.addEventListener("abort", again);
  document.addEventListener("visibilitychange", again, { signal });
  queueMicrotask(async () => {
    while (!signal.aborted) {
      const start = performance.now();
      const overdue = setTimeout(report, OVERDUE_MS, OVERDUE);
      const error = await read().then(
        () => undefined,
        (failure) => failure,
      );
      clearTimeout(overdue);
      report(error);
      const rest = Math.max(PERIOD_MS, Math.min(3 * (performance.now() - start), MAX_PAUSE_MS));
      await alarm.sleep(document.hidden ? Infinity : isRefusal(error) ? REFUSED_PAUSE_MS : rest);
    }
  });
  return again;
}

/**
 * Polls, with a line that says what is amiss. While reads fail or are overdue, the figures that
 * follow that line are dimmed.
 * @param {AbortSignal} signal
 * @param {() => Promise<string | false | void>} read Resolves to any caveat about what it has shown.
 */
export function watch(signal, read) {
  const line = new Outcome();
  const refresh = poll(
    signal,
    async () => line.report(await read()),
    (/** @type {any} */ error) => {
      line.element.classList.toggle("stale", Boolean(error));
      if (error?.code === "forbidden") line.say(`Not shown: ${error.message}`);
      else if (error) line.report(error);
    },
  );
  return { element: line.element, refresh };
}
