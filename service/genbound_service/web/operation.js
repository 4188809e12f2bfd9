// One bound or experiment: its form, and its answer.

import { boundCard, plot } from "./answer.js";
import { curl, get } from "./api.js";
import { button, el, fill, folded, problem, prose } from "./dom.js";
import { buildForm } from "./form.js";
import { follow } from "./jobs.js";

// The example's grid may break a rule between fields; then a grid from the caller's value is tried.
async function curve(entry, fields) {
  const { grid } = entry.sweep_example;
  const [name] = Object.keys(grid);
  const held = Object.entries(fields).filter(([each]) => !(each in grid))
    .map(([each, value]) => `${each} = ${JSON.stringify(value).slice(0, 40)}`).join(", ") || "the defaults";
  const draw = (axes) => plot(`v1/bounds/${entry.name}/sweep?format=svg`, `The bound against ${name}`,
    { json: { fixed: fields, grid: axes } });
  return draw(grid)
    .catch(() => draw({ [name]: { start: fields[name], stop: 100 * fields[name], log: true } }))
    .then((figure) => fill(figure, ...figure.children, el("figcaption.quiet", {}, `Held fixed: ${held}.`)))
    .catch(() => "");
}

export function showOperation(view, family, entry) {
  const path = `v1/${family}/${entry.name}`;
  const form = buildForm(entry);
  const command = el("pre", { id: "curl", hidden: true });
  const answer = el("div", { id: "answer", ariaLive: "polite" });

  // Each attempt draws into a node of its own, so a slow earlier one cannot overwrite it.
  async function attempt(action) {
    const node = el("div");
    fill(answer, node);
    form.blame();
    try {
      await action(form.read(), node);
    } catch (error) {
      form.blame(error.errors);
      fill(node, problem(error));
    }
  }

  async function run(fields, node) {
    fill(node, el("p.quiet", {}, "Working…"));
    const found = await get(path, { json: fields });
    const shown = family === "bounds" ? fill(node, boundCard(found)) : follow(found, node);
    node.scrollIntoView({ behavior: "smooth", block: "nearest" });
    if (family === "bounds") node.append(await curve(entry, fields));
    await shown;
  }

  function copy({ target }) {
    try {
      command.hidden = !(command.textContent = curl(path, form.read()));
    } catch (error) {
      fill(answer, problem(error));
      return;
    }
    navigator.clipboard?.writeText(command.textContent).then(() => {
      target.textContent = "Copied";
      setTimeout(() => (target.textContent = "Copy as curl"), 1500);
    }, () => {});
  }

  const onsubmit = (event) => {
    event.preventDefault();
    attempt(run);
  };
  fill(view,
    el("h1", {}, entry.title), el("p", {}, prose(entry.statement)),
    folded("Assumptions and source", el("ul", {}, entry.assumptions.map((each) => el("li", {}, prose(each)))),
      el("p.quiet", {}, entry.source)),
    el("form.card", { onsubmit, oninput: () => (command.hidden = true) }, form.nodes,
      el("div.row.actions", {}, el("button.primary", {}, "Run"), button("Copy as curl", copy)), command),
    answer);
}
