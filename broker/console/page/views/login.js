import { isCleartext } from "../../../../client/js/src/socket.js";
import { el } from "../parts/dom.js";
import { card, field, form, Outcome, textInput } from "../parts/widgets.js";

/**
 * @param {(login: { user: string, password: string }) => Promise<void>} open
 * @param {string} [problem] Why the last session ended.
 */
export function loginView(open, problem) {
  const user = textInput({ id: "user", autocomplete: "username", required: true });
  const password = el("input", { type: "password", autocomplete: "current-password" });
  const button = el("button", { class: "primary" }, "Log in");
  const outcome = new Outcome();
  outcome.report(problem);

  const submit = async () => {
    button.disabled = true;
    await outcome.of(async () => {
      await open({ user: user.value.trim(), password: password.value });
      return "";
    });
    button.disabled = false;
    password.select();
  };
  const warning = "This page is not encrypted, so others on the network could read the password.";
  const fields = form(
    "stack",
    submit,
    isCleartext(location) && el("p", { class: "problem" }, warning),
    field("User", user),
    field("Password", password),
    button,
  );
  return el("div", { class: "login" }, card("Log in to this node", [], fields, outcome.element));
}
