// The control for a field that takes data: a file and its columns, a job's output, or typed values.

import { asText } from "./controls.js";
import { el, fill, folded } from "./dom.js";
import { preview } from "./files.js";
import { otherTables } from "./join.js";
import { partOf } from "./parts.js";
import { dataKind, takesNumber } from "./schema.js";
import { Source, TYPED } from "./source.js";
import { entries, json, label, Mistake, number } from "./typed.js";

const NUMBER = { type: "number" };

const takesTable = (kind) => kind === "table" || kind === "dataset";

function typedValues(text, kind, isSetting) {
  if (/^[[{]/.test(text)) return json(text);
  if (takesTable(kind)) throw new Mistake("Paste a whole table here, with its header, or type JSON.");
  const numbers = (line) => entries(line.trim(), NUMBER).map((entry) => number(entry));
  if (kind === "matrix") return text.split("\n").map(numbers);
  const values = kind === "vector" || /^[-+\d\s.,;e%]+$/.test(text) ? numbers(text) : entries(text).map(label);
  return isSetting && values.length === 1 ? values[0] : values;
}

// The first rows of a table that is written as JSON.
function typedRows(name, table) {
  const [first, ...others] = Object.values(table);
  if (![first, ...others].every(Array.isArray)) return null;
  const rows = first.slice(0, 100).map((cell, row) => [cell, ...others.map((each) => each[row])]);
  return preview(name, { columns: Object.keys(table), rows });
}

export function dataControl(name, schema, form) {
  const kind = dataKind(schema);
  const isSetting = takesNumber(schema);
  const isParameters = form.entry.parameter_fields.includes(name);
  const supply = (act) => form.supply(control, act);
  const source = new Source(name, form.files, {
    supply,
    onChange: showPart,
    mayType: !isSetting,
    takesSeveral: kind === "table",
    models: isParameters && !isSetting ? form.models : [],
    // A whole model is never a table, nor labelled rows.
    fits: ({ columns, arrays }) => !(isParameters && kind === "dataset" && (columns || "x" in arrays)),
  });
  const others = kind === "table" && otherTables(name, source, supply);
  const values = el("textarea", { rows: isSetting ? 1 : 3, spellcheck: false });
  const details = el("div.fields");
  const file = el("div.field", {}, source.layout(), details, others.node);
  const fromFile = isSetting && folded("or from a file", file);
  // The reference that was written here. It counts only as long as its file stays.
  let written = {};
  // The part that shows, and the file that it is a part of.
  let part;
  let partFile;
  // What was chosen in the last file. It carries over to the next, even past a failed upload.
  let carried = {};

  function showPart() {
    if (partFile) [carried, written] = [{ ...part.draft(), known: new Set(partFile.columns?.map((each) => each.name)) }, {}];
    if (source.info && source.info.id !== written.dataset) written = {};
    partFile = source.info;
    part = partOf(name, source.info, written.dataset ? written : carried, kind);
    fill(details, part.nodes);
    values.hidden = !isSetting && source.select.value !== TYPED;
    if (isSetting && source.info) [values.value, fromFile.open] = ["", true];
    source.rows.hidden = Boolean(source.info) && !form.tookFirst(source);
    if (others) others.node.hidden = !source.info?.columns;
  }

  async function write(value) {
    [written, carried, partFile] = [typeof value?.dataset === "string" ? value : {}, {}, null];
    values.value = written.dataset ? "" : asText(value ?? undefined);
    await source.pick(written.dataset ?? (values.value && !isSetting ? TYPED : ""));
    if (!others) return;
    if (value && !written.dataset) fill(source.rows, typedRows(name, value));
    await others.write(written);
  }

  // `how` is "read" or "draft".
  function reference(how) {
    if (others) return { dataset: source.info.id, ...others[how]() };
    // What has no input is kept as it was written.
    const { missing, separate, on, by_position } = written;
    const isPaired = form.entry.paired_fields.flat().includes(name);
    return { dataset: source.info.id, missing, separate, ...(!isPaired && { on, by_position }), ...part[how]() };
  }

  function read() {
    if (source.read()) return reference("read");
    const text = values.value.trim();
    return !values.hidden && text ? typedValues(text, kind, isSetting) : undefined;
  }

  function columns() {
    if (source.info) return others ? others.columns() : source.columns;
    // Of a table that is typed in, the names are all that is known.
    try {
      return Object.keys(read() ?? {}).map((each) => ({ name: each, type: "typed in" }));
    } catch {
      return [];
    }
  }

  values.oninput = () => (isSetting ? source.pick("") : supply(() => fill(source.rows)));
  values.onpaste = (event) => {
    // The user's values must not be added to the example's.
    if (form.example.has(name)) values.value = "";
    const text = event.clipboardData.getData("text");
    const hasRows = /^\s*[^\s[{].*\r?\n\s*\S/.test(text);
    if (!hasRows || !(takesTable(kind) || (kind !== "matrix" && text.includes("\t")))) return;
    // The service reads cells from a spreadsheet as it reads a file.
    event.preventDefault();
    source.upload.take([new File([text], "pasted.txt")]);
  };
  if (isSetting) source.select.ariaLabel = `File of ${name}`;
  else values.ariaLabel = `Values of ${name}`;

  const control = {
    name, kind, isSetting, source, read, write, columns,
    refresh: () => others && others.refresh(),
    node: isSetting ? values : source.select,
    layout: isSetting ? [values, fromFile] : [file, values],
    wide: !isSetting,
    draft: () => (source.info ? reference("draft") : values.value || undefined),
    culprit: () => (values.hidden ? [...details.querySelectorAll(":not([hidden]) > select")].find(({ value }) => !value) : values),
  };
  return control;
}
