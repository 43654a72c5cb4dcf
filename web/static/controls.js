// The search box, and completion in every form.
import { combobox } from "./combobox.js";
import { address, element, fetchJson, filters, link } from "./dom.js";
import { hasFilterBar, submit } from "./forms.js";

const KINDS = { mutation: "Mutation", gene: "Gene", sample: "Sample", value: "Filter" };
const MOST_OFFERED = 12;
// A bracket that follows a letter is part of a gene's name, as in erm(37), unless a keyword opens it.
const LAST_TERM = /(?:[^&|(![\],]|(?<=\w)(?<!\b(?:maybe|isnull|not|and|or))\()*$/i;

async function search(q, kind) {
  if (!q.trim()) return [];
  const { rows } = await fetchJson(address("/api/search", { q: q.trim(), kind, limit: MOST_OFFERED, as_of: filters.as_of }));
  return rows.map((row) => ({ ...row, hint: (row.query?.startsWith("nt:") ? "Base change" : KINDS[row.kind]) + counted(row.samples, ", ") }));
}

const counted = (samples, lead = "") => (samples ? `${lead}${samples.toLocaleString("en")} sample${samples === 1 ? "" : "s"}` : "");

/** Opens the page for a search result. A metadata value filters this page instead, if it has a filter bar.
 * With no `kind`, the text is sent to Frequency, where the server works out which mutation is meant. */
function openResult({ kind, value, field }) {
  const picked = { pick_field: field, pick_value: value };
  if (kind === "value" && hasFilterBar) return submit(undefined, picked);
  const pages = { gene: ["/genome", { gene: value }], sample: ["/sample", { name: value }], value: ["/", picked], mutation: ["/frequency", { mutation: value }] };
  location.assign(link(...(pages[kind] ?? ["/frequency", { typed: value }])));
}

function startSearch() {
  const input = document.getElementById("search");
  if (!input) return;
  combobox(input, search, openResult);
  input.form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const value = input.value.trim();
    if (!value) return;
    const matches = await search(value).catch(() => []);
    const exact = matches.find((option) => option.value.toLowerCase() === value.toLowerCase());
    const meant = exact ?? (matches.length === 1 && !/\d/.test(value) ? matches[0] : null);
    openResult(meant && meant.kind !== "mutation" ? meant : { value });
  });
}

/** `fields` is a promise of the store's metadata fields. */
function startCompletion(input, fields) {
  const kind = input.dataset.complete;
  if (kind === "value") {
    const suggest = async (text) => {
      const chosen = input.form.elements.pick_field.value;
      const listed = (await fields).find(({ name }) => name === chosen)?.values ?? [];
      if (!text.trim()) return listed.map(({ value, samples }) => ({ value, field: chosen, label: value, hint: counted(samples) }));
      return (await search(text, kind)).filter(({ field }) => !chosen || field === chosen);
    };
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

export function startControls() {
  startSearch();
  // With a version that does not exist there are no fields, and the panels say why.
  const fields = fetchJson(address("/api/fields", { as_of: filters.as_of, limit: 100 })).then((reply) => reply.fields, () => []);
  for (const select of document.querySelectorAll("select[data-fields]")) fields.then((list) => offerFields(select, list));
  for (const input of document.querySelectorAll("input[data-complete]")) startCompletion(input, fields);
}
