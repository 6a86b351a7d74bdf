import { isCleartext } from "../../../../client/js/src/socket.js";
import { el } from "../parts/dom.js";
import { Outcome } from "../parts/outcome.js";
import { card, field, textInput } from "../parts/widgets.js";

/** @typedef {{ user?: string, password?: string, token?: string }} Login */

/**
 * @param {(login: Login) => Promise<void>} open
 * @param {string} [problem] Why the last session ended.
 */
export function loginView(open, problem) {
  const user = textInput({ id: "user", autocomplete: "username" });
  const password = el("input", { type: "password", autocomplete: "current-password" });
  const token = el("input", { type: "password", autocomplete: "off" });
  const outcome = new Outcome();
  outcome.report(problem);

  const submit = async () => {
    const login = token.value.trim()
      ? { token: token.value.trim() }
      : { user: user.value.trim(), password: password.value };
    if (!login.token && !login.user) throw new Error("Give a user and a password, or a token.");
    await open(login).finally(() => (login.token ? token : password).select());
    return "";
  };
  const warning = "This page is not encrypted, so others on the network could read the password.";
  const fields = outcome.form(
    submit,
    isCleartext(location) && el("p", { class: "problem" }, warning),
    field("User", user),
    field("Password", password),
    field("Or a token", token),
    el("button", { class: "primary" }, "Log in"),
  );
  return el("div", { class: "login" }, card("Log in to this node", [], fields, outcome.element));
}
