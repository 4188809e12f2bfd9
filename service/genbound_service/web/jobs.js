// Following one job, and browsing them all.

import { plot, resultCards } from "./answer.js";
import { call, download, get } from "./api.js";
import { badge, button, el, fill, problem } from "./dom.js";

const pause = (seconds) => new Promise((resume) => setTimeout(resume, 1000 * seconds));
const cancel = (job) => call(`v1/jobs/${job.id}/cancel`, { method: "POST" });

// Stops once `node` has left the page.
export async function follow(job, node) {
  const [state, trouble] = [el("span"), el("div")];
  const bar = el("progress", { max: 1, ariaLabel: "Progress" });
  const stop = button("Cancel", () => cancel(job).catch((error) => fill(trouble, problem(error))));
  fill(node, el("section.card", {}, el("div.row", {}, state, bar, stop), trouble));
  while (!job.done && node.isConnected) {
    fill(state, badge(job.state), ` ${Math.floor(100 * job.progress)}%`);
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
  const plots = el("div");
  fill(node,
    el("div.row.job-line", {}, badge(job.state), job.cached && badge("cached"),
      el("a", { href: `#jobs/${job.id}` }, el("code", {}, job.id)),
      button("JSON", () => download(`v1/jobs/${job.id}`, `${job.id}.json`))),
    job.error && problem(job.error), job.result && resultCards(job.result, plots));
  for (const name of job.plots) {
    plots.append(await plot(`v1/jobs/${job.id}/plots/${encodeURIComponent(name)}`, `Plot: ${name}`).catch(problem));
  }
}

export async function showJob(view, id) {
  const job = await get(`v1/jobs/${encodeURIComponent(id)}`);
  const node = el("div", { id: "answer" });
  fill(view, el("h1", {}, job.experiment), el("pre", {}, JSON.stringify(job.request)), node);
  await follow(job, node);
}

export async function showJobs(view) {
  const states = ["queued", "running", "succeeded", "failed", "cancelled"];
  const filter = el("select", { ariaLabel: "State", onchange: () => turn([]) },
    el("option", { value: "" }, "All states"), states.map((each) => el("option", {}, each)));
  const list = el("div", { id: "jobs" });
  let cursors = [];
  let shown;
  fill(view, el("div.row.spread", {}, el("h1", {}, "Jobs"), filter), list);

  const line = (job) => el("li.card.row", {},
    el("a", { href: `#jobs/${job.id}` }, job.experiment), badge(job.state),
    job.state === "running" && `${Math.floor(100 * job.progress)}%`,
    el("span.quiet.grow", {}, new Date(job.created_at).toLocaleString()),
    !job.done && button("Cancel", () => cancel(job).finally(() => turn(cursors))));

  async function turn(to) {
    cursors = to;
    const query = new URLSearchParams({ limit: 25, state: filter.value, cursor: cursors.at(-1) ?? "" });
    const page = await get(`v1/jobs?${query}`).catch((error) => ({ error }));
    // Redrawing an unchanged list would take the focus from its buttons.
    if (to !== cursors || shown === JSON.stringify(page)) return;
    shown = JSON.stringify(page);
    fill(list, page.error ? problem(page.error) : [
      page.jobs.length ? el("ul.plain", {}, page.jobs.map(line)) : el("p.quiet", {}, "No jobs yet."),
      el("div.row", {}, cursors.length > 0 && button("Newer", () => turn(cursors.slice(0, -1))),
        page.next_cursor && button("Older", () => turn([...cursors, page.next_cursor]))),
    ]);
  }
  while (list.isConnected) {
    if (!document.hidden) await turn(cursors);
    await pause(1);
  }
}
