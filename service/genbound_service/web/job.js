// One job: its progress, its answer, and what can be done with it.

import { addressOf } from "./address.js";
import { call, catalogue, download, get } from "./api.js";
import { badge, button, el, fill, folded, heading, moment, problem, prose, showProblem } from "./dom.js";
import { firstRows, preview } from "./files.js";
import { fetchReport } from "./report.js";
import { dataKind } from "./schema.js";

const SHOWN_RESULTS = 10;

export const pause = (seconds) => new Promise((resume) => setTimeout(resume, 1000 * seconds));

export function lifetime({ done, pinned, expires_at }) {
  if (!done) return "";
  if (pinned) return "Pinned: kept until you unpin it.";
  return expires_at ? `Expires ${new Date(expires_at).toLocaleDateString(undefined, { dateStyle: "medium" })}.` : "Kept until you delete it.";
}

// The buttons that change a job. `then` gets the job as it is afterwards, or null if it is gone.
export function jobActions(job, then) {
  const path = `v1/jobs/${job.id}`;
  const change = (text, place, method) => button(text, async () => then(await get(`${path}/${place}`, { method })));
  async function remove() {
    if (!confirm("Delete this job, with its result and any model that it made?")) return;
    await call(path, { method: "DELETE" });
    await then(null);
  }
  if (!job.done) return change("Cancel", "cancel", "POST");
  return [job.pinned ? change("Unpin", "pin", "DELETE") : job.expires_at && change("Pin", "pin", "PUT"), button("Delete", remove)];
}

// Stops once `node` has left the page.
async function watch(job, node) {
  const [state, trouble] = [el("span"), el("div")];
  const bar = el("progress", { max: 1, ariaLabel: "Progress" });
  fill(node, el("section.card.watching", {}, el("div.row", {}, state, bar, jobActions(job, () => {})), trouble));
  while (!job.done && node.isConnected) {
    fill(state, badge(job.state), ` ${Math.floor(100 * job.progress)}%`, job.waiting_for && ` Waiting for ${job.waiting_for}.`);
    bar.value = job.progress;
    try {
      job = await get(`v1/jobs/${job.id}`, { headers: { prefer: "wait=0.5" } });
      fill(trouble);
    } catch (error) {
      if (![429, 502, 503, 504].includes(error.status)) throw error;
      fill(trouble, problem(error));
      await pause(1);
    }
  }
  return job;
}

const isRecord = (value) => value?.constructor === Object;

const arraysOf = (dataset) => get(`v1/datasets/${dataset}`).then(({ arrays }) => Object.keys(arrays), () => []);

function* outputs(record, prefix = "") {
  for (const [name, value] of Object.entries(record).filter(([, each]) => isRecord(each))) {
    if (value.dataset) yield [prefix + name, value];
    else yield* outputs(value, `${prefix}${name}.`);
  }
}

// Experiments that take one of a result's outputs by its name, or every field of one of its records.
async function nextSteps(job) {
  const experiments = (await catalogue()).filter(({ family }) => family === "experiments");
  const own = experiments.find(({ name }) => name === job.experiment);
  const { model } = job.result;
  const modelArrays = model?.dataset ? await arraysOf(model.dataset) : [];
  const requests = Object.entries(job.result).filter(([, value]) => isRecord(value) && Object.keys(value).length)
    .map(([name, value]) => (value.dataset ? { [name]: value } : value));

  function takes({ topic, schema: { properties } }, name, value) {
    if (!(name in properties) || (value?.dataset && !dataKind(properties[name]))) return false;
    // Under another question, a name such as `scores` means something else.
    if (name !== "model") return topic === own.topic;
    return modelArrays.includes("dictionary" in properties ? "dictionary" : "weights");
  }

  return experiments.filter((entry) => entry !== own).flatMap((entry) => {
    const fitting = requests.filter((each) => Object.entries(each).every(([name, value]) => takes(entry, name, value)));
    if (!fitting.length) return [];
    const request = fitting.find((each) => each.model) ?? Object.assign({}, ...fitting);
    return el("li", {}, el("a", { href: addressOf(entry, { request }) }, entry.title), ` (with this job's ${Object.keys(request).join(", ")})`);
  });
}

// A result's table, such as that with a line for each of the user's rows.
async function tableOf({ dataset }, description, filename) {
  const info = await get(`v1/datasets/${dataset}`);
  return el("section", {}, el("h2", {}, "Results for each row"), el("p", {}, prose(description)),
    preview("the results", await firstRows(info), SHOWN_RESULTS),
    el("div.row.small", {}, button(`Download all ${info.rows.toLocaleString("en")} rows as CSV`, () => download(filename, `v1/datasets/${dataset}/table`))));
}

async function downloads(job, stem, descriptions) {
  const line = (name, words, path, formats) => el("div.row.small", {}, el("span.grow", {}, el("code", {}, name), " ", prose(words)),
    formats.map((format) => button(format, () => download(`${stem}-${name}.${format}`, `${path}?format=${format}`))));
  const lines = job.plots.map((name) => line(name, "A plot.", `v1/jobs/${job.id}/plots/${encodeURIComponent(name)}`, ["svg", "png"]));
  const { per_row, ...others } = job.result;
  for (const [name, { dataset, array }] of outputs(others)) {
    const parts = array ? [array] : await arraysOf(dataset);
    const words = array ? descriptions[name] : `A part of the ${name}.`;
    lines.push(parts.map((part) => line(array ? name : `${name}.${part}`, words, `v1/datasets/${dataset}/arrays/${part}`, ["csv", "npy"])));
  }
  // With no plot and no table, the arrays are the answer.
  return lines.length > 0 && Object.assign(folded("Save plots and arrays", lines), { open: !job.plots.length && !per_row });
}

const alreadyKnown = (job) => el("p.notice", { role: "status" },
  `This answer was already known: the same data and settings were run on ${moment(job.created_at)}. `,
  "Its report names the files as they were called then.");

// Shows a job until it ends, and gives it as it ended. `onEnd()` says whether to show its answer.
export async function follow(started, node, onEnd = () => true) {
  const job = await watch(started, node);
  if (!job.done || !onEnd()) return job;
  const status = el("div.row.small");
  function showStatus(now) {
    if (!now) return fill(node, el("p", { role: "status" }, "The job was deleted."));
    return fill(status, badge(now.state), el("a", { href: `#jobs/${job.id}` }, `Job ${job.id.slice(0, 8)}`),
      el("span.quiet.grow", {}, lifetime(now)), jobActions(now, showStatus));
  }
  showStatus(job);
  const verdict = el("div", {}, job.result && el("section.card.lines", {}, prose(job.result.summary)));
  fill(node, status, started.cached && alreadyKnown(job), verdict);
  if (job.error) showProblem(verdict, job.error);
  if (!job.result) return job;
  const stem = `${job.experiment}-${job.id.slice(0, 8)}`;
  const descriptions = (await catalogue()).find(({ name }) => name === job.experiment)?.outputs ?? {};
  const { per_row } = job.result;
  const [report, rows, saving, next] = await Promise.all([
    fetchReport(`v1/jobs/${job.id}`, stem),
    per_row && tableOf(per_row, descriptions.per_row, `${stem}-rows.csv`),
    downloads(job, stem, descriptions),
    nextSteps(job),
  ]);
  if (rows) report.querySelector(".verdict + .row").after(rows);
  fill(verdict, report, saving, next.length > 0 && [el("h2", {}, "Next"), el("ul", {}, next)]);
  return job;
}

export async function showJob(view, id) {
  const job = await get(`v1/jobs/${encodeURIComponent(id)}`);
  const entry = (await catalogue()).find(({ name }) => name === job.experiment);
  const answer = el("div", { id: "answer" });
  fill(view, heading(entry.title), el("p", {}, el("a", { href: addressOf(entry, { job: job.id }) }, "Open it in its form")), answer);
  follow(job, answer).catch((error) => showProblem(answer, error));
}
