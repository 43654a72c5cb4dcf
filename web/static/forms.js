// The filter bar and a page's own form: they are sent together, show their mistakes in place, and follow the address.
import { element, filters } from "./dom.js";

const bar = document.querySelector("#filter-bar form");
const question = document.querySelector("form.question");
const forms = [bar, question].filter(Boolean);
const written = (form) => new URLSearchParams(new FormData(form)).toString();
let asOpened;

export const hasFilterBar = Boolean(bar);

/** Opens this page with what both forms hold. `picked` is a metadata value that is to join the filters. */
export function submit(form = bar, picked = {}) {
  if (!areValid()) return;
  const isNewQuestion = question && (form === question || written(question) !== asOpened);
  // With only the filters changed, the tables keep their order and the address its other parts.
  const own = isNewQuestion ? valuesOf(question) : [...new URLSearchParams(location.search)].filter(([name]) => !name.endsWith(".page"));
  const ofBar = Object.entries({ ...(bar && Object.fromEntries(valuesOf(bar))), ...picked });
  const pairs = [...own.filter(([name]) => !bar?.elements.namedItem(name)), ...ofBar];
  const isPicking = pairs.some(([name, value]) => name === "pick_value" && value);
  const query = new URLSearchParams(pairs.filter(([name, value]) => value && (name !== "pick_field" || isPicking)));
  location.assign(`${location.pathname}${query.size ? "?" : ""}${query}`);
}

/** What a person typed is trimmed. Hidden values and choices came from the store, and stay to the letter. */
function valuesOf(form) {
  const sent = [...form.elements].filter((control) => control.name && (control.type !== "checkbox" || control.checked));
  return sent.map(({ name, type, value }) => [name, type === "text" ? value.trim() : value]);
}

function areValid() {
  const { pick_field: field, pick_value: value } = bar?.elements ?? {};
  field?.setCustomValidity(value.value.trim() && !field.value ? `Choose the field that has the value “${value.value.trim()}”.` : "");
  const invalid = forms.flatMap((form) => [...form.elements]).filter((control) => !control.validity.valid);
  for (const control of invalid) complain(control, `${control.labels[0].textContent}: ${control.validationMessage}`);
  invalid[0]?.focus();
  return !invalid.length;
}

/** Shows a message under the control's row, unfolding whatever hides it, until the control is changed. */
function complain(control, message) {
  const id = `${control.name}-problem`;
  document.getElementById(id)?.remove();
  const problem = element("pre", { id, class: "problem", role: "alert" }, message);
  const row = control.closest(".fields");
  if (row) row.after(problem);
  else control.form.append(problem);
  control.setAttribute("aria-invalid", true);
  control.setAttribute("aria-describedby", id);
  for (let fold = control.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
}

function forgive(control) {
  if (!control.hasAttribute("aria-invalid")) return;
  document.getElementById(control.getAttribute("aria-describedby"))?.remove();
  control.removeAttribute("aria-invalid");
  control.removeAttribute("aria-describedby");
}

/** What only the store can refuse is shown once more beside its filter. */
function showRefusal({ detail: { error: { status, message, field } } }) {
  if (status !== 400) return;
  const isOfQuery = filters.where && message.includes("^") && message.includes(filters.where.trim().slice(0, 30));
  const name = isOfQuery ? "where" : message.startsWith("there is no version") ? "as_of" : field;
  if (!Object.hasOwn(filters, name)) return;
  complain(bar.elements[name], message);
}

export function startForms() {
  // After Back, a browser would put in what was last typed, beside the results of the address.
  for (const form of document.forms) form.setAttribute("autocomplete", "off");
  addEventListener("pageshow", ({ persisted }) => persisted && document.querySelectorAll("form[action]").forEach((form) => form.reset()));
  if (question) asOpened = written(question);
  for (const form of forms) {
    form.noValidate = true; // a browser says nothing of a control that is folded away
    form.addEventListener("input", ({ target }) => forgive(target));
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      submit(form);
    });
  }
  if (!bar) return;
  document.addEventListener("panel:failed", showRefusal);
  if (matchMedia("(max-width: 700px)").matches) bar.parentElement.open = false;
}
