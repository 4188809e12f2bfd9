// The part of a file that a field takes: an array, a column, or features and their labels.
// Each has `nodes`, and gives the reference's fields by `read()`, or unchecked by `draft()`.

import { columnOptions, columnSet, SEVERAL, whySetAside } from "./columns.js";
import { el, labelled, option } from "./dom.js";
import { Mistake } from "./typed.js";

// The column that has the field's own name, in the singular or the plural.
const namesake = (field, columns) =>
  columns.find(({ name }) => [field, field.replace(/(?<!s)e?s$/, "")].includes(name.toLowerCase()))?.name;

function selection(title, choices, value) {
  const node = el("select", {}, option("", "choose…"), choices);
  node.value = value ?? "";
  function check() {
    if (!node.value) throw new Mistake(`Choose the ${title}.`);
  }
  return { node, field: labelled(title, node), check, value: () => node.value || undefined };
}

function part(nodes, draft, check = () => {}) {
  return { nodes, draft, read: () => (check(), draft()) };
}

function orientation(name, { transpose }) {
  const node = el("select", {}, option("", "default"), option("false", "as described above"), option("true", "swapped"));
  node.value = String(transpose ?? "");
  return { field: labelled(`rows and columns of ${name} (transpose)`, node), value: () => (node.value ? node.value === "true" : undefined) };
}

// A choice that was made in an earlier file `known` carries over to the columns that both have.
function features(name, { columns }, chosen, label) {
  const whyAside = (column) => (column.name === label ? "holds the labels" : whySetAside(column));
  const [listed, names] = [new Set(chosen.columns), new Set(columns.map((each) => each.name))];
  const isNew = (column) => !chosen.columns || chosen.known?.has(column.name) === false;
  const added = columns.filter((each) => isNew(each) && !whyAside(each) && ![chosen.drop].flat().includes(each.name));
  const kept = [...listed].filter((each) => !chosen.known || names.has(each));
  return columnSet(`columns of ${name}`, columns, [...kept, ...added.map((each) => each.name)], whyAside);
}

function arrayPart(name, { arrays }, chosen) {
  const names = Object.keys(arrays);
  const choices = names.map((each) => option(each, `${each} (${arrays[each].shape.join(" × ")})`));
  // A reference that names no array means `x`.
  const likely = [chosen.array, chosen.dataset && "x", names.length === 1 && names[0], name, name.split("_").at(-1)];
  const array = selection(`array of ${name}`, choices, likely.find((each) => names.includes(each)));
  const turned = orientation(name, chosen);
  const hasMatrix = Object.values(arrays).some(({ shape }) => shape.length === 2);
  return part([names.length > 1 && array.field, hasMatrix && turned.field], () => ({ array: array.value(), transpose: turned.value() }), array.check);
}

function columnPart(name, table, chosen, kind) {
  const { columns } = table;
  const likely = columns.length === 1 ? columns[0].name : namesake(name, columns);
  const value = chosen.columns || chosen.drop ? SEVERAL : chosen.column ?? likely;
  const choices = [(kind === "array" || value === SEVERAL) && option(SEVERAL, "all or several columns…"), columnOptions(columns, value)];
  const column = selection(`column of ${name}`, choices, value);
  const [several, turned] = [features(name, table, chosen), orientation(name, chosen)];
  column.node.onchange = () => (several.node.hidden = turned.field.hidden = column.node.value !== SEVERAL);
  column.node.onchange();
  const draft = () => (several.node.hidden ? { column: column.value() } : { columns: several.draft(), transpose: turned.value() });
  return part([column.field, turned.field, several.node], draft, () => (several.node.hidden ? column.check() : several.read()));
}

function matrixPart(name, table, chosen) {
  const [several, turned] = [features(name, table, chosen, chosen.label ?? table.label), orientation(name, chosen)];
  return part([several.node, turned.field], () => ({ columns: several.draft(), transpose: turned.value() }), several.read);
}

function labelledPart(name, table, chosen) {
  const several = features(name, table, chosen);
  const value = chosen.label ?? table.label;
  const label = selection(`label column of ${name}`, columnOptions(table.columns, value), value);
  label.node.onchange = () => several.reserve(label.value());
  label.node.onchange();
  return part([label.field, several.node], () => ({ label: label.value(), columns: several.draft() }), () => (label.check(), several.read()));
}

export function partOf(name, info, chosen, kind) {
  if (!info || kind === "table" || (kind === "dataset" && !info.columns)) return part([], () => ({}));
  if (kind === "dataset") return labelledPart(name, info, chosen);
  if (!info.columns || (chosen.array && chosen.dataset)) return arrayPart(name, info, chosen);
  return (kind === "matrix" ? matrixPart : columnPart)(name, info, chosen, kind);
}
