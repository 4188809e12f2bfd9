// One bound or experiment: its form, and its answer.

import { addressOf } from "./address.js";
import { curl, get } from "./api.js";
import { searchForm, showBound } from "./bounds.js";
import { button, el, fill, folded, heading, prose, showProblem } from "./dom.js";
import { listFiles } from "./files.js";
import { fieldsOf, Form } from "./form.js";
import { follow } from "./job.js";
import { listModels } from "./jobs.js";
import { fieldForFile } from "./schema.js";

// Browsers refuse much longer addresses.
const LONGEST_ADDRESS = 500_000;

const CHANGED = "The inputs have changed. Run again for their answer.";

// Where data is at stake, nobody may slip into a form that they did not choose.
function formOf(entry, request) {
  const fits = ({ fields }) => fields.filter((name) => name in request).length;
  const best = Math.max(...entry.forms.map(fits));
  return best > 0 || entry.family === "bounds" ? entry.forms.findIndex((each) => fits(each) === best) : -1;
}

export async function showOperation(view, entry, state) {
  const isBound = entry.family === "bounds";
  const path = `v1/${entry.family}/${entry.name}`;
  const useCase = entry.use_cases[state.use];
  const [job, files, models] = await Promise.all([
    state.job && get(`v1/jobs/${encodeURIComponent(state.job)}`).catch((error) => (error.status === 404 ? null : Promise.reject(error))),
    isBound ? [] : listFiles(),
    entry.parameter_fields.length ? listModels() : [],
  ]);
  const [inputs, banner] = [el("div"), el("div.banner.row", { role: "status" })];
  const command = el("pre", { id: "curl", hidden: true });
  const answer = el("div", { id: "answer", tabIndex: -1 });
  const search = isBound && searchForm(entry, state.search, { onChange: searchChanged, onSubmit: () => attempt(search.answer, solve) });
  const request = state.request ?? job?.request ?? useCase?.request ?? {};
  let chosen = state.form ?? formOf(entry, request);
  let form;
  // The answers that show, as the address names them.
  let shown = {};
  // The job that is being watched, and whether the form has been `edited` since it began.
  let running;
  // What was entered in the fields of the other forms.
  let elsewhere = {};
  // A file from the home page, which waits until a form is chosen.
  let file = state.file;

  function remember(answers) {
    if (!view.isConnected) return;
    const example = form.example.size ? [...form.example] : undefined;
    const address = addressOf(entry, {
      form: chosen < 0 ? undefined : chosen,
      use: state.use,
      file,
      request: form.draft(),
      search: search ? search.read() : undefined,
      example,
      ...answers,
    });
    // An answer keeps its place in the history.
    const losesOne = ["run", "solved", "job"].some((name) => shown[name] && !answers[name]);
    history[losesOne ? "pushState" : "replaceState"](null, "", address.length < LONGEST_ADDRESS ? address : addressOf(entry, { job: answers.job, edited: answers.edited }));
    shown = answers;
  }

  function changed() {
    if (running) running.edited = true;
    else if (answer.hasChildNodes()) fill(answer, el("p.quiet", {}, CHANGED));
    if (search) fill(search.answer);
    command.hidden = true;
    banner.hidden = !form.example.size;
    remember(running ? { job: running.id, edited: true } : {});
  }

  function searchChanged() {
    fill(search.answer);
    remember({ ...shown, solved: undefined });
  }

  async function build(values, example) {
    const names = fieldsOf(entry, entry.forms[chosen]);
    form = new Form(entry, names, { files, models, useCase, onChange: changed });
    if (search) search.offer(names);
    fill(inputs, form.nodes);
    body.hidden = entry.forms.length > 0 && chosen < 0;
    await form.write(values, example);
    banner.hidden = !form.example.size;
    if (!file || body.hidden) return;
    const [name, reference] = [fieldForFile(entry, names), file];
    file = undefined;
    if (name) await form.start(name, reference);
  }

  // Each attempt draws into a node of its own, so a slow earlier one cannot overwrite it.
  async function attempt(place, action) {
    // A running job stays in sight until another takes its place.
    const spared = () => place === answer && running;
    try {
      if (!spared()) fill(place, el("p.quiet", {}, "Working…"));
      const fields = await form.read();
      form.blame();
      if (spared()) running = undefined;
      await action(fields, fill(place, el("div", {}, el("p.quiet", {}, "Working…"))).firstChild);
    } catch (error) {
      if (!form.blame(error.errors)) showProblem(place, error);
      else if (!spared()) fill(place);
    }
  }

  async function run(fields, node, curve) {
    const found = await get(path, { json: fields });
    if (!node.isConnected) return;
    remember(isBound ? { ...shown, run: true, curve } : { job: found.id });
    const onDraw = (drawn) => remember({ ...shown, curve: drawn });
    answer.focus({ preventScroll: true });
    await (isBound ? showBound(node, entry, fields, found, { curve, onDraw }) : watch(found, node));
    if (node.isConnected && answer.contains(document.activeElement)) answer.scrollIntoView({ block: "start" });
  }

  // Some faults show only once the job has read the data.
  async function watch(started, node, edited) {
    const own = (running = { id: started.id, edited });
    function onEnd() {
      if (running === own) running = undefined;
      if (own.edited) fill(node, el("p.quiet", {}, CHANGED, " ", el("a", { href: `#jobs/${own.id}` }, "The job for the earlier inputs has ended.")));
      return !own.edited;
    }
    const ended = await follow(started, node, onEnd).finally(() => running === own && (running = undefined));
    if (node.isConnected && !own.edited) form.blame(ended.error?.errors);
  }

  async function solve(fields, node) {
    if (await search.solve(fields, node) && node.isConnected) remember({ ...shown, solved: true });
  }

  async function replace(values, example) {
    await build(values, example);
    changed();
  }

  function choose(index) {
    const own = Object.entries(form.draft()).filter(([name]) => !form.example.has(name));
    const here = fieldsOf(entry, entry.forms[chosen]);
    elsewhere = Object.fromEntries([...Object.entries(elsewhere).filter(([name]) => !here.includes(name)), ...own]);
    chosen = index;
    return replace(elsewhere);
  }

  function loadExample() {
    const example = entry.forms[chosen]?.example ?? entry.example;
    return replace(example, Object.keys(example));
  }

  async function copy(fields, node) {
    fill(node);
    command.hidden = false;
    command.textContent = curl(path, fields);
    await navigator.clipboard?.writeText(command.textContent).catch(() => {});
  }

  const copied = el("div");
  const body = el("div", {}, banner, inputs,
    el("div.row.actions", {}, el("button.primary", {}, "Run"), !useCase && button("Load an example", loadExample),
      button("Clear", () => replace(useCase?.request ?? {})), button("Copy as curl", () => attempt(copied, copy))),
    copied, command);
  const choices = entry.forms.map(({ title }, index) =>
    el("label", {}, el("input", { type: "radio", name: "form", checked: index === chosen, onchange: () => choose(index) }), title));
  fill(banner, el("span.grow", {}, "The shaded fields hold an example, not your data."), button("Clear the example", () => replace({})));
  await build(request, state.example);
  fill(view,
    heading((useCase ?? entry).title), el("p", {}, prose(useCase?.advice ?? entry.statement)),
    el("form.card", { noValidate: true, onsubmit: (event) => (event.preventDefault(), attempt(answer, run)) },
      choices.length > 0 && el("fieldset.forms", {}, el("legend", {}, "What do you have?"), choices), body),
    search.node, answer,
    folded("Assumptions and source", el("ul", {}, entry.assumptions.map((each) => el("li", {}, prose(each)))),
      el("p.quiet", {}, el("code", {}, entry.name), ` · ${entry.source}`)));
  if (job) {
    remember({ job: job.id, edited: state.edited });
    watch(job, fill(answer, el("div")).firstChild, state.edited).catch((error) => showProblem(answer, error));
  } else if (state.job) {
    fill(answer, el("p", { role: "status" }, "The job was deleted, or has expired. Run again for its answer."));
  } else if (isBound) {
    shown = { run: state.run, curve: state.curve, solved: state.solved };
    if (state.run) attempt(answer, (fields, node) => run(fields, node, state.curve));
    if (state.solved) attempt(search.answer, solve);
  }
}
