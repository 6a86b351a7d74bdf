// A job's handler must not wait for its worker, which waits for the handler. So `stop` and `close`
// ask whether their caller is one.

/**
 * @typedef {{ isRunning: boolean }} Run
 *
 * @typedef {object} Handlers
 * @property {(run: Run, handler: () => unknown) => unknown} call
 * @property {() => Promise<boolean>} isCallerOne
 */

const MARK = "blasterJobHandler";

/** @type {Record<string, Handlers["call"]>} */
const named = { [MARK]: async (_run, handler) => await handler() };

/**
 * For browsers, where nothing follows a task but the stack trace. Chromium continues that through
 * each `await`. A handler that is not found there is taken for any other caller.
 * @type {Handlers}
 */
export const tracedHandlers = {
  call: named[MARK], // Its name comes from a string, which no minifier changes.
  async isCallerOne() {
    if (isMarkOnStack()) return true;
    // On a later turn, all who await the caller have begun to.
    await new Promise((resolve) => setTimeout(resolve));
    return isMarkOnStack();
  },
};

function isMarkOnStack() {
  const limit = Reflect.get(Error, "stackTraceLimit");
  Reflect.set(Error, "stackTraceLimit", Infinity);
  const { stack } = new Error();
  Reflect.set(Error, "stackTraceLimit", limit);
  return String(stack).includes(MARK);
}
