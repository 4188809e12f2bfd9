// The list of jobs, which keeps itself up to date.

import { catalogue, get } from "./api.js";
import { badge, button, el, fill, heading, moment, option, problem, prose } from "./dom.js";
import { jobActions, lifetime, pause } from "./job.js";

const STATES = ["queued", "running", "succeeded", "failed", "cancelled"];

// The jobs that have made a model, newest first, each with a `title` to know it by.
export async function listModels() {
  const makers = (await catalogue()).filter(({ outputs }) => "model" in outputs);
  const pages = await Promise.all(makers.map(({ name }) => get(`v1/jobs?state=succeeded&limit=100&experiment=${name}`)));
  const title = (job) => [job.experiment, ...job.filenames, moment(job.created_at), `job ${job.id.slice(0, 8)}`].join(" · ");
  return pages.flatMap(({ jobs }) => jobs).sort((a, b) => new Date(b.created_at) - new Date(a.created_at)).map((job) => ({ ...job, title: title(job) }));
}

export async function showJobs(view) {
  const titles = new Map((await catalogue()).map(({ name, title }) => [name, title]));
  const filter = el("select", { ariaLabel: "State", onchange: () => turn([]) }, option("", "All states"), STATES.map((each) => option(each)));
  const list = el("div", { id: "jobs" });
  // Redrawing a line that has not changed would take the focus from its buttons.
  let lines = new Map();
  let cursors = [];

  const line = (job) => el("li.card", {},
    el("div.row.small", {}, el("a.title", { href: `#jobs/${job.id}` }, titles.get(job.experiment) ?? job.experiment), badge(job.state),
      job.state === "running" && `${Math.floor(100 * job.progress)}%`),
    el("p.clamped.lines", {}, prose(job.summary ?? job.error?.detail)),
    el("div.row.small", {},
      el("span.quiet.grow", {}, [`Job ${job.id.slice(0, 8)}`, ...job.filenames, moment(job.created_at), lifetime(job)].filter(Boolean).join(" · ")),
      jobActions(job, () => turn(cursors))));

  async function turn(to) {
    cursors = to;
    const query = new URLSearchParams({ limit: 25, state: filter.value, cursor: cursors.at(-1) ?? "" });
    const page = await get(`v1/jobs?${query}`).catch((error) => ({ error, jobs: [] }));
    if (to !== cursors) return;
    const known = lines;
    lines = new Map(page.jobs.map((job) => [JSON.stringify(job), known.get(JSON.stringify(job)) ?? line(job)]));
    if (lines.size && String([...lines.keys()]) === String([...known.keys()])) return;
    const focused = document.activeElement;
    fill(list, page.error ? problem(page.error) : [
      lines.size ? el("ul.plain", {}, [...lines.values()]) : el("p.quiet", {}, filter.value ? `No job is in the state “${filter.value}”.` : "No jobs yet."),
      el("div.row", {}, cursors.length > 0 && button("Newer", () => turn(cursors.slice(0, -1))),
        page.next_cursor && button("Older", () => turn([...cursors, page.next_cursor]))),
    ]);
    if (list.contains(focused)) focused.focus();
  }

  async function keepFresh() {
    while (await pause(1), list.isConnected) {
      if (!document.hidden) await turn(cursors);
    }
  }

  await turn(cursors);
  fill(view, el("div.row.spread", {}, heading("Jobs"), filter), list);
  keepFresh();
}
