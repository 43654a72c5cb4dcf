// The list of jobs: it follows their states, and offers each one's result, log or cancelling.
import { element, fetchJson } from "./dom.js";
import { panelOf } from "./panel.js";
import { refusal } from "./refusals.js";

const BUSY = 1000; // milliseconds between polls while a job is open
const IDLE = 5000;

const section = document.getElementById("jobs");
const panel = panelOf(section);
const mayCancel = "mayCancel" in document.getElementById("job-list").dataset;
const isOpen = ({ state }) => state === "QUEUING" || state === "STARTED";
const states = ({ rows, total }) => JSON.stringify([total, rows.map(({ id, state, result, warnings }) => [id, state, result, warnings])]);
const warning = (words) => element("p", { class: "notice" }, words);
let pollTimer;

function showRemarks(...parts) {
  document.getElementById("jobs-remarks").replaceChildren(...parts);
  parts[0]?.scrollIntoView({ block: "nearest" });
}

/** The table is drawn again only after a change, so that focus and selected text stay. */
async function poll() {
  if (document.hidden) return schedulePoll();
  const latest = await fetchJson(panel.address).catch(() => null);
  if (latest && panel.reply && states(latest) === states(panel.reply)) schedulePoll();
  else panel.fill();
}

function schedulePoll() {
  clearTimeout(pollTimer);
  pollTimer = setTimeout(poll, panel.reply?.rows.some(isOpen) ? BUSY : IDLE);
}

async function cancel(id) {
  await fetchJson(`/api/jobs/${id}/cancel`, {}).then(() => showRemarks(), (error) => showRemarks(refusal(error)));
  panel.fill();
}

/** A browser would not show why a download failed. So the link checks first, and gives any error or warning to `say`. */
function downloadLink(href, words, label, say) {
  async function click(event) {
    event.preventDefault();
    const reply = await fetch(href, { method: "HEAD" }).catch(() => null);
    // Only a GET has the reason. If it is not refused after all, the download goes ahead.
    const error = reply?.ok ? null : await fetchJson(href).catch((error) => error);
    if (error && error.status !== 200) return say(refusal(error));
    const warnings = reply?.headers.get("Mutstore-Warning");
    say(...(warnings ? [warning(decodeURIComponent(warnings))] : []));
    element("a", { href, download: "" }).click();
  }
  return element("a", { href, download: "", "aria-label": label, click }, words);
}

async function showLog(id) {
  const dialog = document.getElementById("log");
  const remarks = element("div", { role: "status" });
  const parts = await fetchJson(`/api/jobs/${id}`).then(
    ({ log, cut_short }) =>
      log === null ? [element("p", {}, "This job has no log.")] : [
        cut_short ? element("p", { class: "notice" }, "Only the end of the log is shown.") : "",
        element("pre", {}, log),
        downloadLink(`/api/jobs/${id}/log`, "Download the log", null, (...messages) => remarks.replaceChildren(...messages)),
        remarks,
      ],
    (error) => [refusal(error)],
  );
  dialog.querySelector("h2").textContent = `Log of job ${id}`;
  dialog.querySelector(".text").replaceChildren(...parts);
  dialog.showModal();
}

function actions(job) {
  const { id } = job;
  const button = (words, label, click) => element("button", { type: "button", "aria-label": label, "data-key": `job ${id}`, click }, words);
  if (isOpen(job)) return mayCancel ? [button("Cancel", `Cancel job ${id}`, () => cancel(id))] : [];
  const result = job.result ? [downloadLink(`/api/jobs/${id}/result`, "Download", `Download the result of job ${id}`, showRemarks)] : [];
  return [button("Log", `Log of job ${id}`, () => showLog(id)), ...result];
}

let focused;
section.addEventListener("focusin", ({ target }) => (focused = target.dataset.key));
section.addEventListener("pointerdown", () => (focused = null));
section.addEventListener("panel:drawn", ({ detail: { reply } }) => {
  const table = section.querySelector("table");
  table?.tHead.rows[0].cells[1].after(element("th", { scope: "col" }, element("span", { class: "unseen" }, "Actions")));
  reply.rows.forEach((job, number) => {
    const row = table.tBodies[0].rows[number];
    row.cells[1].after(element("td", { class: "actions", "data-column": "actions", "data-value": "" }, ...actions(job)));
    if (job.error) row.querySelector('[data-column="command"]').append(refusal({ message: job.error }));
    if (job.warnings) {
      row.classList.add("warned");
      row.querySelector('[data-column="state"]').append(element("small", {}, "with a warning"));
      row.querySelector('[data-column="command"]').append(warning(job.warnings));
    }
  });
  if (focused && document.activeElement === document.body) section.querySelector(`[data-key="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
  schedulePoll();
});
