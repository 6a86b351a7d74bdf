// Tells whether a job's handler is waiting for the caller, who then must not wait for handlers.
//
// This reads the stack trace, which goes on through each `await`. AsyncLocalStorage would be
// plainer, but browsers lack it, and it slows every promise in the program.

const MARK = "blasterJobHandler";

/** @type {Record<string, (handler: Function, job: unknown, context: unknown) => Promise<unknown>>} */
const named = { [MARK]: async (handler, job, context) => await handler(job, context) };
/** Its name comes from a string, which no minifier changes. */
export const callHandler = named[MARK];

/** Looks again on a later turn, when all who await the caller have begun to. */
export async function isHandlerWaiting() {
  if (isMarkOnStack()) return true;
  await new Promise((resolve) => setTimeout(resolve));
  return isMarkOnStack();
}

function isMarkOnStack() {
  const limit = Reflect.get(Error, "stackTraceLimit");
  Reflect.set(Error, "stackTraceLimit", Infinity);
  const { stack } = new Error();
  Reflect.set(Error, "stackTraceLimit", limit);
  return String(stack).includes(MARK);
}
