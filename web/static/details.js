// What a click or a drag does on the pages Genome and Versions.
import { element, here, link } from "./dom.js";
import { pinnedHere } from "./version.js";

const LEAST_DRAG = 6; // pixels
const SHORTEST_ZOOM = 10; // bases

const onDrawn = (id, act) => document.getElementById(id)?.addEventListener("panel:drawn", ({ detail }) => act(detail));
const go = (address) => location.assign(address);
const zoomTo = (place) => go(pinnedHere({ region: null, gene: null, "mutations.page": null, ...place }));

let genomeChart; // the detail of its panel:drawn
let pressedAt;
const dragged = (event) => Math.abs(event.clientX - pressedAt) >= LEAST_DRAG;

onDrawn("genome", (detail) => {
  genomeChart = detail;
  detail.view.addEventListener("click", (event, item) => {
    if (dragged(event)) return;
    if (item?.datum?.gene) zoomTo({ gene: item.datum.gene });
  });
});
document.querySelector("#genome .chart")?.addEventListener("pointerdown", (event) => {
  pressedAt = event.clientX;
  addEventListener("pointerup", (release) => dragged(release) && zoomToBrush(), { once: true });
});

/** Zooms to the stretch that was dragged over. Each contig's plot has a brush of its own. */
async function zoomToBrush() {
  await genomeChart.view.runAsync();
  const { regions } = genomeChart.reply.spec.usermeta;
  regions.forEach(([contig, first, last], number) => {
    const ends = genomeChart.view.signal(`zoom_${number}`).position;
    if (!ends) return;
    const start = Math.max(first, Math.round(Math.min(...ends)));
    const stop = Math.min(last, Math.max(Math.round(Math.max(...ends)), start + SHORTEST_ZOOM - 1));
    zoomTo({ region: `${contig}:${Math.min(start, stop)}-${stop}` });
  });
}

// Gives each row of the list of versions its links.
onDrawn("versions", ({ reply }) => {
  const table = document.querySelector("#versions table");
  table?.tHead.rows[0].cells[0].after(element("th", { scope: "col" }, element("span", { class: "unseen" }, "Links")));
  reply.rows.forEach(({ version }, row) => {
    const changes = `${here({ v1: version - 1, v2: version, "changes.page": null, "moved.page": null })}#compare`;
    const links = [element("a", { href: link("/", { as_of: version }), "aria-label": `Explore as of version ${version}` }, "Explore")];
    if (version > 1) links.push(element("a", { href: changes, "aria-label": `Changes in version ${version}` }, "Changes"));
    table.tBodies[0].rows[row].cells[0].after(element("td", { class: "actions", "data-column": "links", "data-value": "" }, ...links));
  });
});

// A question is about a gene or a region, so choosing one clears the other.
const [gene, region] = ["ask-gene", "ask-region"].map((id) => document.getElementById(id));
if (gene && region) {
  gene.addEventListener("change", () => (region.value = ""));
  region.addEventListener("input", () => (gene.value = ""));
}
