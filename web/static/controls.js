// The search box, the filter bar, and completion in every form.
import { combobox } from "./combobox.js";
import { address, ask, element, filters, link } from "./dom.js";

const KINDS = { mutation: "Mutation", gene: "Gene", sample: "Sample", value: "Filter" };
const MOST_OFFERED = 12;
const LAST_TERM = /[^&|(![\],]*$/;

async function search(q, kind) {
  if (!q.trim()) return [];
  const { rows } = await ask(address("/api/search", { q: q.trim(), kind, limit: MOST_OFFERED, as_of: filters.as_of }));
  return rows.map((row) => ({ ...row, hint: KINDS[row.kind] + counted(row.samples, ", ") }));
}

const counted = (samples, lead = "") => (samples ? `${lead}${samples.toLocaleString("en")} sample${samples === 1 ? "" : "s"}` : "");

function pageOf({ kind, value, field }) {
  if (kind === "gene") return link("/genome", { gene: value });
  if (kind === "sample") return link("/sample", { name: value });
  return kind === "value" ? link("/", { pick_field: field, pick_value: value }) : link("/frequency", { mutation: value });
}

function startSearch() {
  const input = document.getElementById("search");
  if (!input) return;
  combobox(input, search, (option) => location.assign(pageOf(option)));
  input.form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const value = input.value.trim();
    const found = await search(value).catch(() => []);
    const exact = found.find((option) => option.value.toLowerCase() === value.toLowerCase());
    location.assign(pageOf(exact ?? (found.length === 1 && !/\d/.test(value) ? found[0] : { value })));
  });
}

function startCompletion(input, fields) {
  const kind = input.dataset.complete;
  if (kind === "value") {
    const suggest = async (text) => {
      const chosen = input.form.elements.pick_field.value;
      const listed = (await fields).find(({ name }) => name === chosen)?.values ?? [];
      if (!text.trim()) return listed.map(({ value, samples }) => ({ value, field: chosen, label: value, hint: counted(samples) }));
      return (await search(text, kind)).filter(({ field }) => !chosen || field === chosen);
    };
    input.addEventListener("input", () => (input.form.elements.pick_field.required = Boolean(input.value)));
    return combobox(input, suggest, ({ field, value }) => {
      input.form.elements.pick_field.value = field;
      input.value = value;
      input.form.requestSubmit();
    });
  }
  if (!["query", "mutation"].includes(kind)) return combobox(input, (text) => search(text, kind), ({ value }) => (input.value = value));
  const suggest = async (text) => (await search(text.match(LAST_TERM)[0], kind === "query" ? null : kind)).filter((option) => option.kind !== "gene");
  combobox(input, suggest, ({ query, value }) => {
    input.value = input.value.replace(LAST_TERM, (typed) => typed.match(/^\s*/)[0] + (query ?? value));
    input.form.dispatchEvent(new Event("input"));
  });
}

function offerFields(select, fields) {
  const present = [...select.options].map((option) => option.value);
  select.append(...fields.filter(({ name }) => !present.includes(name)).map(({ name }) => element("option", { value: name }, name)));
}

/** A mistake in the query is shown once more beside its box, where the caret can be acted on. */
function showQueryProblem({ detail: { error } }) {
  const input = document.getElementById("ask-where");
  if (error.status !== 400 || !filters.where || !error.message.includes("^") || !error.message.includes(filters.where.trim().slice(0, 30))) return;
  Object.assign(document.getElementById("query-problem"), { textContent: error.message, hidden: false });
  input.setAttribute("aria-invalid", true);
  input.setAttribute("aria-describedby", "query-problem");
  document.getElementById("filter-bar").open = true;
}

/** A page's own button also applies what was typed in the filter bar. Empty values stay out of the URL. */
function submitTogether(event, bar) {
  event.preventDefault();
  const question = event.target === bar ? null : event.target;
  const own = question ? [...new FormData(question)].filter(([name]) => !Object.hasOwn(filters, name) || !bar.elements[name]) : [...new FormData(bar)];
  const shown = (name) => bar.querySelector(`[name="${CSS.escape(name)}"]:not([type="hidden"])`);
  const pairs = [...own, ...(question ? [...new FormData(bar)].filter(([name]) => shown(name)) : [])];
  const query = new URLSearchParams(pairs.filter(([name, value]) => value.trim() && (name !== "pick_field" || bar.elements.pick_value.value.trim())));
  location.assign(`${new URL(event.target.action).pathname}${query.size ? "?" : ""}${query}`);
}

export function startControls() {
  startSearch();
  // With a version that does not exist there are no fields, and the panels say why.
  const fields = ask(address("/api/fields", { as_of: filters.as_of, limit: 100 })).then((reply) => reply.fields, () => []);
  for (const select of document.querySelectorAll("select[data-fields]")) fields.then((found) => offerFields(select, found));
  for (const input of document.querySelectorAll("input[data-complete]")) startCompletion(input, fields);
  const bar = document.querySelector("#filter-bar form");
  if (!bar) return;
  for (const form of [bar, ...document.querySelectorAll("form.question")]) form.addEventListener("submit", (event) => submitTogether(event, bar));
  document.addEventListener("panel:failed", showQueryProblem);
  if (matchMedia("(max-width: 700px)").matches) bar.parentElement.open = false;
}
