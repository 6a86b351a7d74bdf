import { Alarm } from "../../../../client/js/src/time.js";

const PERIOD_MS = 1000;
const MAX_PAUSE_MS = 5000;

/**
 * Runs `read` now and about every second, one at a time. It rests three times as long as a slow
 * answer took, and altogether while the tab is hidden, so the page never weighs on a busy node.
 * @param {AbortSignal} signal
 * @param {() => Promise<unknown>} read
 * @param {(error: unknown) => void} settled Gets `undefined` after a success.
 * @returns {() => void} Runs it again without the rest.
 */
export function poll(signal, read, settled) {
  const alarm = new Alarm();
  const again = () => alarm.ring();
  signal.addEventListener("abort", again);
  document.addEventListener("visibilitychange", again, { signal });
  queueMicrotask(async () => {
    while (!signal.aborted) {
      const start = performance.now();
      await read().then(() => settled(undefined), settled);
      const rest = Math.min(3 * (performance.now() - start), MAX_PAUSE_MS);
      await alarm.sleep(document.hidden ? Infinity : Math.max(PERIOD_MS, rest));
    }
  });
  return again;
}
