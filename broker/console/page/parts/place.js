// The address's fragment names the view and its choices, so that any screen can be linked to.

/** @typedef {Record<string, string | undefined>} Params */

export function currentPlace() {
  const [, view, query] = /^#?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { view, params: Object.fromEntries(new URLSearchParams(query)) };
}

/**
 * @param {string} view
 * @param {Params} params
 */
export function href(view, params) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(params)) {
    if (value !== undefined) query.set(name, value);
  }
  return `#${view}?${query}`;
}

/**
 * @param {string} view
 * @param {Params} params
 */
export function go(view, params) {
  location.hash = href(view, params);
}
