// Elements, addresses and requests. Text reaches the page only as text nodes, so markup in data stays text.

export const filters = JSON.parse(document.body.dataset.filters);

export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name, value);
    else if (value != null && value !== false) made.setAttribute(name, value);
  }
  made.append(...children);
  return made;
}

/** Shows `holder` with these children, or hides it if there are none. */
export function show(holder, ...children) {
  holder.replaceChildren(...children);
  holder.hidden = !children.length;
}

export function address(path, parameters = {}) {
  const pairs = Object.entries(parameters).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  const query = new URLSearchParams(pairs.filter(([, value]) => value != null && value !== "")).toString();
  return query ? `${path}?${query}` : path;
}

/** Another page under the same filters. */
export const link = (path, parameters = {}) => address(path, { ...filters, ...parameters });

export const parameter = (name) => new URLSearchParams(location.search).get(name);

/** This page with some parameters changed, or with null left out. */
export function here(changes = {}) {
  const query = new URLSearchParams(location.search);
  const present = Object.fromEntries([...query.keys()].map((name) => [name, query.getAll(name)]));
  return address(location.pathname, { ...present, ...changes });
}

export const remember = (changes) => history.replaceState(null, "", here(changes) + location.hash);

export class Refusal extends Error {
  constructor(status, message, field) {
    super(message);
    this.status = status;
    this.field = field;
    this.passing = [0, 429, 502, 503, 504].includes(status);
  }
}

/** With a `body` it is a POST. */
export async function ask(url, body) {
  const headers = { Accept: "application/json", "Mutstore-Page": "1", ...(body && { "Content-Type": "application/json" }) };
  const response = await fetch(url, { headers, ...(body && { method: "POST", body: JSON.stringify(body) }) }).catch(() => {
    throw new Refusal(0, "The server cannot be reached.");
  });
  const reply = await response.json().catch(() => null);
  if (response.ok && reply) return reply;
  throw new Refusal(response.status, reply?.error?.message ?? `The server answered ${response.status}.`, reply?.error?.field);
}
