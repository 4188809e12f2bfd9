// The input for one field of a JSON Schema. Each control has a `node`, `write(value)`, and `read()`,
// which gives undefined if it is empty and throws a Mistake if it cannot be understood. One that
// shows more than that node has a `layout`, and may say which input is the `culprit` of a fault.

import { button, el, fill, labelled, newId, option } from "./dom.js";
import { entries, json, label, Mistake, number } from "./typed.js";

export const variants = (schema) =>
  (schema.anyOf ?? [schema]).flatMap((each) => (each.anyOf ? variants(each) : each)).filter((each) => each.type !== "null");

const variantOf = (schema, ...types) => variants(schema).find((each) => types.includes(each.type));

export function scalar(text, schema) {
  if (variantOf(schema, "string")) return variants(schema).length > 1 && !schema.class_of ? label(text) : text;
  return number(text, { ...schema, ...variantOf(schema, "integer", "number") });
}

export function asText(value) {
  if (Array.isArray(value) && value.length > 1 && value.every((each) => typeof each === "number")) return value.join(", ");
  return typeof value === "object" ? JSON.stringify(value) : String(value ?? "");
}

function choice(schema, values) {
  const words = (value) => ({ true: "yes (true)", false: "no (false)" })[value] ?? String(value);
  const node = el("select", {}, option("", schema.default == null ? "" : `default: ${words(schema.default)}`),
    values.map((value) => option(String(value), words(value))));
  return {
    node,
    read: () => values.find((value) => String(value) === node.value),
    write: (value) => (node.value = String(value ?? "")),
  };
}

function typed(schema) {
  const list = variantOf(schema, "array");
  const placeholder = schema.default == null ? "" : asText(schema.default);
  const node = el(list ? "textarea" : "input", { placeholder, spellcheck: false, autocapitalize: "off", autocomplete: "off" });
  if (list) node.rows = 1;
  function read() {
    const text = node.value.trim();
    if (!text) return undefined;
    if (variantOf(schema, "object") && text.startsWith("{")) return json(text);
    if (!list) return scalar(text, schema);
    if (text.startsWith("[")) return json(text);
    const values = entries(text, list.items).map((entry) => scalar(entry, list.items));
    return values.length === 1 && variants(schema).length > 1 ? values[0] : values;
  }
  return { node, read, draft: () => node.value, write: (value) => (node.value = asText(value ?? undefined)) };
}

// Offers the values that the first rows of a column hold.
function className(schema, form) {
  const control = typed(schema);
  const known = el("datalist", { id: newId() });
  control.node.setAttribute("list", known.id);
  control.node.onfocus = () => fill(known, form.valuesOf(schema.class_of).map((value) => option(value)));
  return { ...control, layout: [control.node, known] };
}

export const columnOption = ({ name, type, missing }) =>
  option(name, `${name} (${type}${missing ? `, ${missing} missing` : ""})`);

// The column that has the field's own name, in the singular or the plural.
export const namesake = (field, columns) =>
  columns.find(({ name }) => [field, field.replace(/(?<!s)e?s$/, "")].includes(name.toLowerCase()))?.name;

// Checkboxes for the columns of a table.
export function columnSet(legend, columns, chosen) {
  const boxes = columns.map(({ name }) => el("input", { type: "checkbox", value: name, checked: chosen.includes(name) }));
  const node = el("fieldset.columns", {}, el("legend", {}, legend), el("div", {}, boxes.map((box) => el("label", {}, box, box.value))));
  function read() {
    const ticked = boxes.filter((box) => box.checked && !box.disabled).map((box) => box.value);
    if (!ticked.length) throw new Mistake("Tick at least one column.");
    // A request that was opened again keeps its own order.
    return [...new Set([...chosen.filter((name) => ticked.includes(name)), ...ticked])];
  }
  return { node, boxes, read };
}

export const SEVERAL = "\0several";

// Names a column of the table that another field holds.
function columnName(schema) {
  const node = el("select");
  const ticks = el("div.wide");
  let columns = [];
  let several;
  function write(value) {
    const names = [value ?? []].flat();
    const offered = columns.length ? columns.map(columnOption) : names.map((name) => option(name));
    const many = variantOf(schema, "array") && columns.length > 2;
    fill(node, option("", columns.length ? "none" : "choose a file first"), offered, many && option(SEVERAL, "several columns…"));
    node.value = Array.isArray(value) ? SEVERAL : value ?? "";
    several = Array.isArray(value) && columnSet("Columns", columns, names);
    fill(ticks, several.node);
  }
  const read = () => (several ? several.read() : node.value || undefined);
  node.onchange = () => write(node.value === SEVERAL ? [] : node.value || undefined);
  // The user's choice stays if the new table has that column too.
  function offer(found, guess) {
    columns = found;
    write(columns.some(({ name }) => name === node.value) ? node.value : guess);
  }
  write();
  return { node, layout: [node, ticks], read, write, offer };
}

// A list of objects, such as claims: a row of controls for each.
function records(name, schema, form) {
  const rows = new Map();
  const list = el("div");
  function add(record = {}) {
    const parts = Object.entries(schema.properties).map(([key, part]) => [key, controlFor(key, part, form)]);
    const row = el("div.record", {}, parts.map(([key, part]) => labelled(key.replace("_", " "), part.node, part.layout)),
      button("Remove", remove));
    function remove() {
      rows.delete(row);
      row.remove();
      more.focus();
      form.changed(name);
    }
    for (const [key, part] of parts) part.write(record[key]);
    rows.set(row, parts);
    list.append(row);
    return row;
  }
  function readRow(parts) {
    const record = {};
    for (const [key, part] of parts) {
      try {
        const value = part.read();
        if (value !== undefined) record[key] = value;
      } catch (error) {
        throw Object.assign(error, { node: part.node });
      }
    }
    return record;
  }
  // The service counts only the rows that were sent.
  function culprit([index, key]) {
    const parts = [...rows.values()].filter((each) => each.some(([, part]) => part.node.value.trim()))[index];
    return parts ? (parts.find(([name]) => name === key) ?? parts[0])[1].node : more;
  }
  function read() {
    const found = [...rows.values()].map(readRow).filter((record) => Object.keys(record).length);
    return found.length ? found : undefined;
  }
  function write(values) {
    rows.clear();
    fill(list);
    values?.forEach((record) => add(record));
  }
  const more = button(`Add a ${name.replace(/s$/, "")}`, () => add().querySelector("select, input").focus());
  return { node: el("div", { role: "group", ariaLabel: name }, list, more), read, write, culprit, wide: true };
}

export function controlFor(name, schema, form) {
  const [first, ...others] = variants(schema);
  const named = first.items && variants(first.items).find((each) => each.$ref);
  const record = named && form.definition(named.$ref);
  if (record) return records(name, record, form);
  if (schema.column_of) return columnName(schema);
  if (schema.class_of) return className(schema, form);
  if (!others.length && first.type === "boolean") return choice(schema, [true, false]);
  const values = schema.enum ?? (!others.length && first.enum);
  return values ? choice(schema, values) : typed(schema);
}
