// Draws a Vega-Lite chart as wide as its container, with no eval and no inline style sheet.
import { element, Refusal, show } from "./dom.js";

const NARROW = 620;
const LEAST_PLOT = 150;
let vega;

function embedder() {
  vega ??= new Promise((resolve, reject) => {
    const error = () => {
      vega = null;
      reject(new Refusal(0, "The server cannot be reached."));
    };
    document.head.append(element("script", { src: "/static/vega.js", load: () => resolve(window.vegaEmbed), error }));
  });
  return vega;
}

/** The chart's subtitle, less the notes that the panel lists anyway. */
export function caption(spec, notes) {
  const squeezed = (text) => text.replace(/\s+/g, " ").replaceAll("- ", "-");
  const whole = squeezed([spec.title?.subtitle ?? []].flat().join(" "));
  return notes.reduce((text, note) => text.replace(squeezed(note), ""), whole).trim();
}

/** Axes and legends take room that only drawing reveals, so the plot is drawn, measured and drawn again. */
export async function draw(holder, spec) {
  const embed = await embedder();
  const room = holder.clientWidth;
  const options = { ast: true, renderer: "svg", actions: false, defaultStyle: false, tooltip };
  const trial = element("div");
  const first = await embed(trial, fitted(spec, room, 0), options);
  const spare = room - trial.querySelector("svg").getAttribute("width");
  first.finalize();
  const { view } = await embed(holder, fitted(spec, room, spare), options);
  // A reader of the screen gets one picture, and the numbers from the table.
  holder.setAttribute("role", "img");
  holder.setAttribute("aria-label", `Chart: ${spec.title?.text ?? holder.closest("section").querySelector("h2").textContent}`);
  holder.querySelector("svg").setAttribute("aria-hidden", "true");
  return view;
}

function fitted(original, room, spare) {
  const { title, ...spec } = structuredClone(original);
  const narrow = room < NARROW;
  if (spec.concat) spec.columns = room < 900 ? 1 : spec.columns;
  const across = spec.hconcat?.length ?? (spec.concat ? Math.min(spec.columns ?? 1, spec.concat.length) : 1);
  const resize = (part) => {
    if (typeof part.width === "number") part.width = Math.max(LEAST_PLOT, Math.min(part.width, room) + Math.floor(spare / across));
    if (narrow && part.layer) part.layer = part.layer.filter((layer) => layer.name !== "aside");
    if (narrow && part.title) part.title = { limit: room - 50, ...(part.title.text ? part.title : { text: part.title }) };
    for (const inner of [part.spec, part.layer, part.concat, part.vconcat, part.hconcat].flat()) if (inner) resize(inner);
  };
  resize(spec);
  const config = spec.config ?? {};
  const legend = narrow ? { orient: "bottom", direction: "vertical", columns: 1 } : {};
  spec.config = {
    ...config,
    font: getComputedStyle(document.body).fontFamily,
    axis: { labelFontSize: 11, titleFontSize: 12, titleFontWeight: 500, gridColor: "#e8ecf0", ...config.axis },
    legend: { labelFontSize: 12, ...legend, ...config.legend },
  };
  return spec;
}

const tip = element("dl", { class: "tooltip", hidden: true });
document.body.append(tip);
addEventListener("keydown", (event) => event.key === "Escape" && show(tip));
addEventListener("scroll", () => show(tip), { passive: true });

function tooltip(_handler, event, _item, value) {
  const pairs = value == null || value === "" ? [] : typeof value === "object" ? Object.entries(value) : [["", value]];
  show(tip, ...pairs.flatMap(([name, text]) => [element("dt", {}, name), element("dd", {}, String(text))]));
  if (!pairs.length) return;
  const beside = (at, size, most) => `${Math.max(4, at + 14 + size < most ? at + 14 : at - 14 - size)}px`;
  tip.style.left = beside(event.clientX, tip.offsetWidth, document.documentElement.clientWidth);
  tip.style.top = beside(event.clientY, tip.offsetHeight, innerHeight);
}
