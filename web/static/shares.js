// Makes each count in the table of shares a link to its samples, as a click on the chart is.
import { element } from "./dom.js";
import { shareLink } from "./marks.js";
import { panelOf } from "./panel.js";

const section = document.getElementById("shares");

function linkCounts() {
  const { reply, chartReply, params } = panelOf(section);
  const names = reply.columns.map(({ name }) => name);
  const groups = names.slice(names.indexOf("period") + 1, names.indexOf("count"));
  section.querySelectorAll('td[data-column="count"]').forEach((cell, place) => {
    const row = reply.rows[place];
    const share = { value: row.value, period: row.period, group: groups.map((name) => `${name}=${row[name] ?? ""}`) };
    if (row.count) cell.replaceChildren(element("a", { href: shareLink(share, params, chartReply.spec.usermeta?.from) }, cell.textContent));
    if (!row.covered) cell.parentElement.querySelector(".tag").textContent = "no value";
  });
}

section.addEventListener("panel:drawn", linkCounts);
if (section.dataset.state === "ready") linkCounts();
