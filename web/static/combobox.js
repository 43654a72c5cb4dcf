// Completion for a text box, after the ARIA pattern "editable combobox with list autocomplete".
import { element, show } from "./dom.js";

/** `suggest(text)` resolves to options with a `label` and a `hint`; `choose(option)` acts on one. */
export function combobox(input, suggest, choose) {
  const list = element("ul", { id: `${input.id}-options`, role: "listbox", "aria-label": "Suggestions", class: "options", hidden: true });
  const count = element("span", { class: "unseen", role: "status" });
  const roles = { role: "combobox", "aria-autocomplete": "list", "aria-controls": list.id, "aria-expanded": false };
  for (const [name, value] of Object.entries(roles)) input.setAttribute(name, value);
  input.after(list, count);
  let options = [];
  let active = -1; // the highlighted option
  let latestTurn = 0; // numbers the requests, so that a late reply to an old one is dropped
  let pending;

  function offer(suggestions) {
    options = suggestions;
    show(list, ...suggestions.map((option, index) => {
      const click = () => take(index);
      return element("li", { id: `${list.id}-${index}`, role: "option", click }, element("span", {}, option.label), element("small", {}, option.hint ?? ""));
    }));
    input.setAttribute("aria-expanded", suggestions.length > 0);
    activate(-1);
  }

  function activate(index) {
    active = index;
    [...list.children].forEach((item, at) => item.setAttribute("aria-selected", at === index));
    if (index < 0) return input.removeAttribute("aria-activedescendant");
    input.setAttribute("aria-activedescendant", list.children[index].id);
    list.children[index].scrollIntoView({ block: "nearest" });
  }

  function close() {
    latestTurn++;
    clearTimeout(pending);
    offer([]);
  }

  function take(index) {
    const option = options[index];
    close();
    choose(option);
  }

  async function refresh() {
    const thisTurn = ++latestTurn;
    // A failure only means no suggestions. The panels report a store that is down.
    const suggestions = await suggest(input.value).catch(() => []);
    if (thisTurn !== latestTurn) return;
    offer(suggestions);
    count.textContent = `${suggestions.length || "No"} suggestion${suggestions.length === 1 ? "" : "s"}`;
  }

  input.addEventListener("input", () => {
    activate(-1);
    clearTimeout(pending);
    pending = setTimeout(refresh, 120);
  });
  input.addEventListener("click", refresh);
  input.addEventListener("blur", close);
  list.addEventListener("mousedown", (event) => event.preventDefault());
  input.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step && !options.length) refresh();
    else if (step) activate((Math.max(active, step > 0 ? -1 : 0) + step + options.length) % options.length);
    else if (event.key === "Enter" && active >= 0) take(active);
    else if (event.key === "Escape" && options.length) close();
    else return;
    event.preventDefault();
  });
}
