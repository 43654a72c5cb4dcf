// The list of jobs: it follows their states, and offers each one's result, log or cancelling.
import { ask, element } from "./dom.js";
import { panelOf } from "./panel.js";

const BUSY = 1000, IDLE = 5000; // milliseconds between looks

const section = document.getElementById("jobs");
const panel = panelOf(section);
const mayCancel = "mayCancel" in document.getElementById("job-list").dataset;
const isOpen = ({ state }) => state === "QUEUING" || state === "STARTED";
const states = ({ rows, total }) => JSON.stringify([total, rows.map(({ id, state, result }) => [id, state, result])]);
const problem = (message) => element("pre", { class: "problem" }, message);
const tell = (...parts) => document.getElementById("jobs-remarks").replaceChildren(...parts);
let next;

/** The table is drawn again only after a change, so that focus and selected text stay. */
async function look() {
  const now = document.hidden || (await ask(panel.address).catch(() => null));
  if (now === true || (now && panel.reply && states(now) === states(panel.reply))) wait();
  else panel.fill();
}

function wait() {
  clearTimeout(next);
  next = setTimeout(look, panel.reply?.rows.some(isOpen) ? BUSY : IDLE);
}

async function cancel(id) {
  await ask(`/api/jobs/${id}/cancel`, {}).then(() => tell(), (error) => tell(problem(error.message)));
  panel.fill();
}

async function showLog(id) {
  const dialog = document.getElementById("log");
  const parts = await ask(`/api/jobs/${id}`).then(
    ({ log, cut_short }) =>
      log === null ? [element("p", {}, "This job has no log.")] : [
        cut_short ? element("p", { class: "notice" }, "Only the end of the log is shown.") : "",
        element("pre", {}, log),
        element("a", { href: `/api/jobs/${id}/log`, download: "" }, "Download the log"),
      ],
    (error) => [problem(error.message)],
  );
  dialog.querySelector("h2").textContent = `Log of job ${id}`;
  dialog.querySelector(".text").replaceChildren(...parts);
  dialog.showModal();
}

function actions(job) {
  const { id } = job;
  const button = (words, label, click) => element("button", { type: "button", "aria-label": label, "data-key": `job ${id}`, click }, words);
  if (isOpen(job)) return mayCancel ? [button("Cancel", `Cancel job ${id}`, () => cancel(id))] : [];
  const result = job.result ? [element("a", { href: `/api/jobs/${id}/result`, download: "", "aria-label": `Download the result of job ${id}` }, "Download")] : [];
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
    if (job.error) row.querySelector('[data-column="command"]').append(problem(job.error));
  });
  if (focused && document.activeElement === document.body) section.querySelector(`[data-key="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
  wait();
});
