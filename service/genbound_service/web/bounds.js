// A bound's answer with its curve, and the search for the input that meets a target.

import { call, download, get } from "./api.js";
import { button, el, fill, folded, labelled, option, prose } from "./dom.js";
import { fetchReport } from "./report.js";
import { variants } from "./schema.js";
import { Mistake, number } from "./typed.js";

const numberSchema = (entry, name) =>
  variants(entry.schema.properties[name]).find(({ type }) => type === "integer" || type === "number");

// `onDraw` gets the axis and the ends of each curve that the user asks for.
function curveControls(entry, json, { axes, along }, figure, onDraw) {
  const axis = el("select", {}, axes.map((name) => option(name)));
  const [start, stop] = [el("input", { placeholder: "automatic" }), el("input", { placeholder: "automatic" })];
  const drawButton = button("Draw", draw);
  let latest;

  function path(format) {
    const given = Object.entries({ start, stop }).filter(([, end]) => end.value.trim());
    const range = given.map(([name, end]) => [name, number(end.value, numberSchema(entry, axis.value))]);
    return `v1/bounds/${entry.name}/plot?${new URLSearchParams([["along", axis.value], ["format", format], ...range])}`;
  }

  async function draw() {
    const curve = (latest = { along: axis.value, start: start.value, stop: stop.value });
    const src = URL.createObjectURL(await (await call(path("svg"), { json })).blob());
    if (curve !== latest || !figure.isConnected) return;
    fill(figure, el("img", { src, alt: `Plot: the bound against ${curve.along}` }));
    onDraw(curve);
  }

  function show(curve) {
    [axis.value, start.value, stop.value] = [curve.along, curve.start ?? "", curve.stop ?? ""];
    drawButton.click();
  }

  axis.value = along;
  axis.onchange = () => show({ along: axis.value });
  start.onkeydown = stop.onkeydown = ({ key }) => void (key === "Enter" && drawButton.click());
  const save = (text, format) => button(text, () => download(`${entry.name}-against-${axis.value}.${format}`, path(format), { json }));
  figure.after(
    el("div.row.bottom", {}, labelled("Vary", axis), labelled("From", start), labelled("To", stop), drawButton),
    el("div.row.small", {}, save("Save the table", "csv"), save("Save as SVG", "svg"), save("Save as PNG", "png")));
  return { show };
}

export async function showBound(node, entry, json, bound, { curve, onDraw }) {
  const path = `v1/bounds/${entry.name}`;
  fill(node, el("section.card", {}, el("p", {}, prose(bound.summary))));
  const [report, plot] = await Promise.all([fetchReport(path, entry.name, { json }), get(`${path}/plot`, { json: bound.request })]);
  fill(node, report);
  const figure = report.querySelector("figure");
  if (!figure) return report.querySelector(".verdict").after(el("p.quiet", {}, "There is no plot. ", prose(plot.reason)));
  const controls = curveControls(entry, json, plot, figure, onDraw);
  if (curve) controls.show(curve);
}

// The bound against `field`, with the answer of a search marked.
async function plotThrough(entry, bound, field) {
  try {
    const drawing = await call(`v1/bounds/${entry.name}/plot?along=${field}&format=svg`, { json: bound.request });
    const src = URL.createObjectURL(await drawing.blob());
    return el("figure.plot", {}, el("img", { src, alt: `Plot: the bound against ${field}, around the answer` }));
  } catch (error) {
    return el("p.quiet", {}, "There is no plot. ", prose(error.errors?.[0]?.message ?? error.detail));
  }
}

// `given` is what `read` gave on an earlier visit.
export function searchForm(entry, given, { onChange, onSubmit }) {
  const answer = el("div", { id: "solution", role: "status" });
  const target = el("input", { placeholder: `such as ${entry.solve_example.target}`, value: given?.target ?? "" });
  const unknown = el("select");

  function offer(names) {
    const numbers = names.filter((name) => numberSchema(entry, name));
    const chosen = [unknown.value, given?.field, entry.solve_example.field].find((name) => numbers.includes(name));
    fill(unknown, numbers.map((name) => option(name)));
    unknown.value = chosen ?? numbers[0];
  }

  function read() {
    const untouched = !target.value && unknown.value === entry.solve_example.field;
    return untouched ? undefined : { field: unknown.value, target: target.value };
  }

  // Says whether there was a target to solve for.
  async function solve(fixed, node) {
    let json;
    try {
      if (!target.value.trim()) throw new Mistake("Say what the bound should reach.");
      json = { fixed, field: unknown.value, target: number(target.value, { minimum: 0 }) };
    } catch ({ message }) {
      fill(node, el("p.mistake", {}, message));
      target.focus();
      return false;
    }
    const { summary, reached, bound } = await get(`v1/bounds/${entry.name}/solve`, { json });
    const [first, ...rest] = summary.split(/(?<=\.) /);
    fill(node, el(reached ? "p.solution" : "p.solution.notice", {}, el("strong", {}, prose(first)), prose(rest.join(" "))),
      reached && await plotThrough(entry, bound, json.field));
    return true;
  }

  const form = el("form", { oninput: onChange, onsubmit: (event) => (event.preventDefault(), onSubmit()) },
    el("p.quiet", {}, "Fill in the fields above, all but the one that you want to find."),
    el("div.row.bottom", {}, labelled("Find", unknown), labelled("Target for the bound", target), el("button", {}, "Solve")), answer);
  const node = folded(entry.solve_example.field === "n" ? "How many samples would reach a target?" : "What would reach a target?", form);
  Object.assign(node, { className: "card", open: Boolean(given) || entry.topic === "test-size" });
  return { node, answer, offer, read, solve };
}
