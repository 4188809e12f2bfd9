// The input for one field of a JSON Schema. Each control has a `node`, `write(value)`, and `read()`,
// which gives undefined if it is empty and throws a Mistake if it cannot be understood. One that
// can throw has `draft()`, which gives what was entered as it is. One that shows more than its node
// has a `layout`, and may say which input is the `culprit` of a fault.

import { columnName, rowFilter } from "./columns.js";
import { el, fill, newId, option } from "./dom.js";
import { variantOf, variants } from "./schema.js";
import { entries, json, label, number } from "./typed.js";

function scalar(text, schema) {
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
  return { node, read, draft: () => node.value || undefined, write: (value) => (node.value = asText(value ?? undefined)) };
}

// Offers the values that the first rows of a column hold.
function className(schema, form) {
  const control = typed(schema);
  const known = el("datalist", { id: newId() });
  control.node.setAttribute("list", known.id);
  control.node.onfocus = () => fill(known, form.valuesOf(schema.class_of).map((value) => option(value)));
  return { ...control, layout: [control.node, known] };
}

export function controlFor(name, schema, form) {
  const [first, ...others] = variants(schema);
  if (schema.column_of) return columnName(name, schema);
  if (schema.rows_of) return rowFilter(name);
  if (schema.class_of) return className(schema, form);
  if (!others.length && first.type === "boolean") return choice(schema, [true, false]);
  const values = schema.choices ?? schema.enum ?? (!others.length && (first.enum ?? (first.const && [first.const])));
  return values ? choice(schema, values) : typed(schema);
}
