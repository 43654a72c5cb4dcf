// The form of a new subset: it previews what is typed, shows each remark beside its field, and submits the job.
import { element, fetchJson, parameter, RequestError, updateAddress } from "./dom.js";
import { panelOf, recipe } from "./panel.js";
import { refusal, signInAddress } from "./refusals.js";

const PAUSE = 300; // milliseconds after the last key
const LARGEST_LIST = 900_000; // bytes; a request may have 1 MiB
const DOUBLE_CLICK = 2000; // milliseconds in which the same request is taken for a double click
const LONGEST_IN_ADDRESS = 2000; // characters of one field
// Each field's name in the address. `where` is called `query` there, since the filter of all pages has that name.
const IN_ADDRESS = { mode: "mode", tsv_filter: "tsv_filter", metadata_tsv_name: "table", samples: "samples", where: "query", command: "command" };

const form = document.getElementById("subset");
const preview = document.getElementById("preview");
const fields = form.elements;
const counted = (number, thing) => `${number.toLocaleString("en")} ${thing}${number === 1 ? "" : "s"}`;
let turn = 0; // numbers the previews, so that a late reply to an old one is dropped
let pending;
let submitting = false;
let submitted = {}; // the last job, and when it was submitted
let isEdited = false;

/** For each mode, its part of a request, or null while nothing is given. */
const SELECTIONS = {
  tsv_filter: () => ({ tsv_filter: fields.tsv_filter.value, metadata_tsv_name: fields.metadata_tsv_name.value || undefined }),
  samples: () => (fields.samples.value.trim() ? { samples: fields.samples.value.split("\n") } : null),
  list: async () => (fields.list.files.length ? { sample_list: await textOf(fields.list.files[0]) } : null),
  where: () => (fields.where.value.trim() ? { where: fields.where.value } : null),
  all_samples: () => ({ all_samples: true }),
};

async function textOf(file) {
  if (file.size > LARGEST_LIST) throw new RequestError(413, "This file is too large for the page. Give it to: mutstore query vcf --samples-file FILE");
  return file.text().catch(() => Promise.reject(new RequestError(400, "This file has changed or gone. Choose it again.")));
}

const pipe = () => ({ command: fields.command.value, combine_first: fields.combine_first.checked });

/** The browser restores no field, so after Back or signing in the form is what the address says. */
function readAddress() {
  for (const [name, key] of Object.entries(IN_ADDRESS)) if (parameter(key) !== null) fields[name].value = parameter(key);
  if (fields.metadata_tsv_name.selectedIndex < 0) fields.metadata_tsv_name.add(new Option(parameter("table"), parameter("table"), false, true));
  fields.combine_first.checked = parameter("combine_first") === "true";
}

function writeAddress() {
  const short = (value) => (value.length <= LONGEST_IN_ADDRESS ? value : null);
  const pairs = Object.entries(IN_ADDRESS).map(([name, key]) => [key, short(fields[name].value)]);
  if (isEdited) updateAddress({ ...Object.fromEntries(pairs), combine_first: fields.combine_first.checked || null });
  document.getElementById("sign-in")?.setAttribute("href", signInAddress());
}

function remark(name, { problem, warnings = [] } = {}) {
  const parts = warnings.length ? [element("ul", { class: "notes" }, ...warnings.map((warning) => element("li", {}, warning)))] : [];
  if (problem) parts.unshift(refusal(problem));
  document.getElementById(`${name}-remarks`).replaceChildren(...parts);
  if (fields[name]) fields[name].ariaInvalid = problem ? "true" : null;
}

function showPreview(state, summary, ...parts) {
  preview.dataset.state = state;
  preview.querySelector(".summary").textContent = summary;
  preview.querySelector(".matches").replaceChildren(...parts);
}

function listing(title, shown, total, content) {
  if (!total) return [];
  const heading = shown < total ? `${title}: the first ${shown.toLocaleString("en")} of ${total.toLocaleString("en")}` : title;
  return [element("h3", {}, heading), element("div", { class: "scroller", role: "group", "aria-label": title, tabindex: 0 }, content)];
}

function showMatches({ samples, total_samples, files, total_files, built, command }) {
  if (!total_samples) return showPreview("empty", "No sample matches.");
  const row = (tag, first, ...numbers) => element("tr", {}, element(tag, {}, first), ...numbers.map((n) => element(tag, { class: "number" }, n.toLocaleString("en"))));
  const table = element("table", {}, element("thead", {}, row("th", "File", "Version", "Selected")), element("tbody", {}, ...files.map((file) => row("td", file.name, file.version, file.samples))));
  showPreview(
    "ready",
    counted(total_samples, "sample") + (total_files ? ` in ${counted(total_files, "file")}` : ""),
    built ? element("p", { class: "help" }, `No file holds ${built.toLocaleString("en")} of them. Their VCF is built from stored calls, with ./. where they are unread.`) : "",
    ...listing("Files", files.length, total_files, table),
    ...listing("Samples", samples.length, total_samples, element("ul", { class: "names" }, ...samples.map((name) => element("li", {}, name)))),
    command ? element("details", { class: "recipe" }, element("summary", {}, "Command"), element("dl", {}, ...recipe("Command line", command))) : "",
  );
}

async function refresh() {
  clearTimeout(pending);
  writeAddress();
  const thisTurn = ++turn;
  const mode = fields.mode.value;
  let reply, problem, pipeProblem;
  try {
    const selection = await SELECTIONS[mode]();
    // A mistake in the pipe does not hide the samples.
    reply = selection && await fetchJson("/api/jobs/preview", { ...selection, ...pipe() }).catch((error) => {
      if (error.field !== "command") throw error;
      pipeProblem = error;
      return fetchJson("/api/jobs/preview", selection);
    });
  } catch (error) {
    if (!(error instanceof RequestError)) throw error;
    problem = error;
  }
  if (thisTurn !== turn) return;
  remark("command", { problem: pipeProblem });
  remark(mode, { problem: problem?.isTransient ? null : problem, warnings: reply?.notes });
  if (reply) showMatches(reply);
  else if (problem?.isTransient) {
    showPreview("down", `${problem.message} The preview keeps trying.`);
    pending = setTimeout(refresh, 3000);
  } else if (problem?.status === 401) showPreview("error", "Sign in to see the samples.");
  else showPreview(problem ? "error" : "waiting", problem ? "Correct the selection to see its samples." : "Select samples to see them here.");
}

function change() {
  for (const part of form.querySelectorAll("[data-mode]")) part.hidden = part.dataset.mode !== fields.mode.value;
  remark("submit");
  preview.dataset.state = "loading";
  turn++;
  clearTimeout(pending);
  pending = setTimeout(refresh, PAUSE);
}

/** With #jobs in the address, a link to this page would only scroll. */
function showJobs(event) {
  event.preventDefault();
  const jobs = document.getElementById("jobs");
  jobs.focus({ preventScroll: true });
  jobs.scrollIntoView();
}

async function submit(event) {
  event.preventDefault();
  if (submitting) return;
  submitting = true;
  try {
    const selection = await SELECTIONS[fields.mode.value]();
    if (!selection) throw new RequestError(400, "Select samples first.");
    const job = { ...selection, ...pipe() };
    // The server answers sooner than a second click lands.
    if (submitted.job === JSON.stringify(job) && event.timeStamp - submitted.at < DOUBLE_CLICK) return;
    const { id } = await fetchJson("/api/jobs", job);
    submitted = { job: JSON.stringify(job), at: performance.now() };
    document.getElementById("submit-remarks").replaceChildren(element("p", {}, `Job ${id} is submitted. `, element("a", { href: "#jobs", click: showJobs }, "Follow it below"), "."));
    panelOf(document.getElementById("jobs")).move({ page: null, sort: null });
  } catch (error) {
    if (!(error instanceof RequestError)) throw error;
    if (error.field === "command") remark("command", { problem: error });
    remark("submit", { problem: error.field === "command" ? { message: "Nothing was submitted. Correct the pipe." } : error });
  } finally {
    submitting = false;
  }
}

form.addEventListener("input", () => {
  isEdited = true;
  submitted = {};
  change();
});
form.addEventListener("change", writeAddress);
form.addEventListener("submit", submit);
readAddress();
change();
