// Sends the filter bar and a page's own form together, and shows a mistake beside the control that has it.
import { element, filters } from "./dom.js";

const bar = document.querySelector("#filter-bar form");
const question = document.querySelector("form.question");
const forms = [bar, question].filter(Boolean);
const serialized = (form) => new URLSearchParams(new FormData(form)).toString();
let asOpened; // the page's ofQuestion form as it was when the page opened

export const hasFilterBar = Boolean(bar);

/** Opens this page with what both forms hold. `picked` is a metadata value that is to join the filters. */
export function submit(form = bar, picked = {}) {
  if (!areValid()) return;
  const isNewQuestion = question && (form === question || serialized(question) !== asOpened);
  // With only the filters changed, the tables keep their order and the address its other parts.
  const ofQuestion = isNewQuestion ? valuesOf(question) : [...new URLSearchParams(location.search)].filter(([name]) => !name.endsWith(".page"));
  const ofBar = Object.entries({ ...(bar && Object.fromEntries(valuesOf(bar))), ...picked });
  const pairs = [...ofQuestion.filter(([name]) => !bar?.elements.namedItem(name)), ...ofBar];
  const isPicking = pairs.some(([name, value]) => name === "pick_value" && value);
  const query = new URLSearchParams(pairs.filter(([name, value]) => value && (name !== "pick_field" || isPicking)));
  location.assign(`${location.pathname}${query.size ? "?" : ""}${query}`);
}

/** What a person typed is trimmed. Hidden values and choices came from the store, and stay exactly as they are. */
function valuesOf(form) {
  const sent = [...form.elements].filter((control) => control.name && (control.type !== "checkbox" || control.checked));
  return sent.map(({ name, type, value }) => [name, type === "text" ? value.trim() : value]);
}

function areValid() {
  const { pick_field: field, pick_value: value } = bar?.elements ?? {};
  field?.setCustomValidity(value.value.trim() && !field.value ? `Choose the field that has the value “${value.value.trim()}”.` : "");
  const invalid = forms.flatMap((form) => [...form.elements]).filter((control) => !control.validity.valid);
  for (const control of invalid) showProblem(control, `${control.labels[0].textContent}: ${control.validationMessage}`);
  invalid[0]?.focus();
  return !invalid.length;
}

/** Shows a message under the control's row, unfolding whatever hides it, until the control is changed. */
function showProblem(control, message) {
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

function clearProblem(control) {
  if (!control.hasAttribute("aria-invalid")) return;
  document.getElementById(control.getAttribute("aria-describedby"))?.remove();
  control.removeAttribute("aria-invalid");
  control.removeAttribute("aria-describedby");
}

/** When a panel fails because of a filter, its message is shown beside that filter too. */
function showRefusal({ detail: { error: { status, message, field } } }) {
  if (status !== 400) return;
  const isOfQuery = filters.where && message.includes("^") && message.includes(filters.where.trim().slice(0, 30));
  const name = isOfQuery ? "where" : message.startsWith("there is no version") ? "as_of" : field;
  if (!Object.hasOwn(filters, name)) return;
  showProblem(bar.elements[name], message);
}

export function startForms() {
  // After Back, a browser would put in what was last typed, beside the results of the address.
  for (const form of document.forms) form.setAttribute("autocomplete", "off");
  addEventListener("pageshow", ({ persisted }) => persisted && document.querySelectorAll("form[action]").forEach((form) => form.reset()));
  if (question) asOpened = serialized(question);
  for (const form of forms) {
    form.noValidate = true; // a browser says nothing of a control that is folded away
    form.addEventListener("input", ({ target }) => clearProblem(target));
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      submit(form);
    });
  }
  if (!bar) return;
  document.addEventListener("panel:failed", showRefusal);
  if (matchMedia("(max-width: 700px)").matches) bar.parentElement.open = false;
}
