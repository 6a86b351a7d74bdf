export const card = (page, name) => page.getByRole("region", { name, exact: true });
export const button = (within, name) => within.getByRole("button", { name, exact: true });
export const shows = (within, text) => within.getByText(text).first().waitFor();
export const row = (within, text) => within.getByRole("row").filter({ hasText: text });
export const tile = (page, text) => page.locator(".tile", { hasText: text });
export const goes = (within, text) => within.getByText(text).first().waitFor({ state: "hidden" });

/** Answers the page's next question, and resolves to its text. */
export function answer(page, yes) {
  return new Promise((resolve) => {
    page.once("dialog", async (question) => {
      await (yes ? question.accept() : question.dismiss());
      resolve(question.message());
    });
  });
}
