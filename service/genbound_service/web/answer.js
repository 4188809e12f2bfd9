// Bounds, results and plots, as people read them.

import { call, download } from "./api.js";
import { badge, button, el, fill, folded, problem, prose, table } from "./dom.js";

const MOST_ENTRIES = 8;
const isBound = (value) => Boolean(value?.status && value.conditions);
const number = (value) => (Number.isInteger(value) && value < 1e15 ? String(value) : String(Number(value.toPrecision(6))));

// Rounded to the safe side, since people quote it.
function limit(value, direction) {
  const near = Number(value.toPrecision(5));
  const sign = direction === "upper" ? 1 : -1;
  if (sign * (near - value) >= 0) return String(near);
  return number(near + sign * 10 ** (Math.floor(Math.log10(Math.abs(value))) - 4));
}

function condition({ holds, statement, cure }) {
  const verdict = holds === null ? "assumed" : holds ? "holds" : "fails";
  return el("li", {}, badge(verdict), el("span", {}, prose(statement), cure && [" ", el("strong", {}, prose(cure))]));
}

export function boundCard(bound, name) {
  const { value, published, direction, conditions, alternatives } = bound;
  const figures = Object.entries({ value, published, ...bound.terms }).filter(([, each]) => each !== null);
  const details = [
    conditions.length > 0 && [el("h3", {}, "Conditions"), el("ul.conditions", {}, conditions.map(condition))],
    alternatives.length > 0 && [el("h3", {}, "Alternatives"), table(alternatives.map((each) =>
      [each.name, [el("strong", {}, limit(each.value, direction)), " ", prose(each.note)]]))],
    figures.length > 0 && folded("All digits, and the terms", table(figures.map(([label, each]) => [label, String(each)]))),
    el("p.quiet", {}, `Source: ${bound.source}`),
  ];
  return el("section.card.bound", {},
    el("div.row", {}, name && el("code", {}, name), badge(bound.status), bound.vacuous && badge("vacuous")),
    el(name ? "p" : "p.verdict", {}, prose(bound.summary)),
    name ? folded("Conditions and alternatives", details) : details);
}

function stored({ dataset, array }) {
  const trouble = el("div");
  const save = (format) => button(format, () =>
    download(`v1/datasets/${dataset}/arrays/${array}?format=${format}`, `${array}.${format}`)
      .catch((error) => fill(trouble, problem(error))));
  return [el("code", {}, dataset), array && el("div.row", {}, save("npy"), save("csv")), trouble];
}

function brief(value) {
  if (!Array.isArray(value)) return typeof value === "number" ? number(value) : String(value);
  const more = value.length > MOST_ENTRIES ? `, … (${value.length} in all)` : "";
  return `[${value.slice(0, MOST_ENTRIES).map(brief).join(", ")}${more}]`;
}

function* leaves(value, path) {
  const plain = typeof value !== "object" || isBound(value) || value?.dataset
    || (value && "mean" in value && "standard_error" in value)
    || (Array.isArray(value) && !(value[0] instanceof Object && !Array.isArray(value[0])));
  if (plain) yield [path, value];
  else for (const [name, child] of Object.entries(value ?? {})) yield* leaves(child, path ? `${path}.${name}` : name);
}

function cell(value) {
  if (value.dataset) return stored(value);
  if (value.mean === undefined) return brief(value);
  return number(value.mean) + (value.standard_error === null ? "" : ` ± ${Number(value.standard_error.toPrecision(2))}`);
}

export function resultCards({ summary, ...result }, plots) {
  const all = [...leaves(result, "")];
  const bounds = all.filter(([, value]) => isBound(value));
  // A bound within a list is one point of a curve, and would mislead beside the summary.
  const main = bounds.filter(([path]) => !/\.\d/.test(path));
  const cards = (chosen) => chosen.map(([path, value]) => boundCard(value, path));
  const others = bounds.filter((each) => !main.includes(each));
  const figures = all.filter(([, value]) => !isBound(value)).slice(0, 400).map(([path, value]) => [path, cell(value)]);
  return [
    el("section.card", {}, el("p.verdict", {}, prose(summary))),
    cards(main), plots,
    others.length > 0 && folded(`Bounds at each point (${others.length})`, cards(others)),
    el("section.card", {}, figures.length > 12 ? folded("All figures", table(figures)) : table(figures)),
  ];
}

// An <img> runs no script, whatever the picture holds.
export async function plot(path, alt, options) {
  const src = URL.createObjectURL(await (await call(path, options)).blob());
  return el("figure.card", {}, el("img", { src, alt }));
}
