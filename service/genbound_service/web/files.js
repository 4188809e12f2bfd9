// Uploaded files: sending one, showing its first rows, and the list of them all.

import { call, get } from "./api.js";
import { controlFor } from "./controls.js";
import { button, el, fill, folded, heading, labelled, moment, prose, showProblem } from "./dom.js";

const SHOWN_ROWS = 5;

export const listFiles = async () => (await get("v1/datasets")).datasets;

export function describe({ id, filename, rows, columns, arrays }) {
  // A model also stores its settings, as arrays of one entry.
  const shapes = Object.entries(arrays).filter(([, { shape }]) => shape.some((length) => length > 1))
    .map(([name, { shape }]) => `${name} ${shape.join(" × ")}`);
  const size = columns ? `${rows.toLocaleString("en")} rows, ${columns.length} columns` : shapes.join(", ");
  return `${filename ?? (id.includes("-") ? `from job ${id.slice(0, 8)}` : id)} (${size})`;
}

export const firstRows = (info) => get(`v1/datasets/${info.id}/rows?limit=100`);

export function preview(name, { columns, rows }, count = SHOWN_ROWS) {
  const line = (tag, cells) => el("tr", {}, cells.map((cell) => el(tag, {}, String(cell ?? "–"))));
  return el("div.preview", { role: "region", ariaLabel: `First rows of ${name}`, tabIndex: 0 },
    el("table", {}, el("thead", {}, line("th", columns)),
      el("tbody", {}, rows.slice(0, count).map((row) => line("td", row)))));
}

async function send(file, options) {
  // A browser will not read a file that was saved again after it was chosen.
  await file.slice(0, 1).arrayBuffer().catch(() => {
    throw { title: "The file has changed", detail: "Choose it again, to upload it as it is now." };
  });
  const body = new FormData();
  for (const [name, value] of Object.entries(options)) body.append(name, value);
  body.append("file", file);
  return get("v1/datasets", { method: "POST", body });
}

let readOptions;

// An input for each way to read a file. `sheets` are a workbook's, and `onSubmit` gets the options.
async function readingForm(given, sheets, onSubmit) {
  const { properties: { sheet, ...others } } = (readOptions ??= await get("static/read-options.json"));
  const schemas = sheets ? { sheet: { ...sheet, choices: sheets }, ...others } : others;
  const controls = Object.entries(schemas).map(([name, schema]) => [name, controlFor(name, schema)]);
  const [first, ...rest] = controls.map(([name, control]) => {
    control.write(given[name]);
    return labelled(name, control.node, [control.node, el("small", {}, prose(schemas[name].description))]);
  });
  const read = () => Object.fromEntries(controls.map(([name, control]) => [name, control.read()]).filter(([, value]) => value !== undefined));
  const again = button("Read it again", () => onSubmit(read()));
  const onkeydown = (event) => void (event.key === "Enter" && event.target.matches("input") && (event.preventDefault(), again.click()));
  // Until the file is read again, these change nothing in the form around them.
  const keepHere = (event) => event.stopPropagation();
  if (sheets) controls[0][1].node.onchange = () => again.click();
  const options = [el("div.fields", {}, !sheets && first, rest), el("div.row.actions", {}, again)];
  return el("div", { onkeydown, oninput: keepHere, onchange: keepHere }, sheets && first, folded("Other ways to read the file", options));
}

// A box that takes files. `onUpload` gets a promise of their descriptions, or of null if one failed.
export function uploader(name, onUpload, takesSeveral = false) {
  const outcome = el("div", { role: "status" });
  const chooser = el("input", { type: "file", id: `file-${name}`, ariaLabel: `Upload a file for ${name}`, multiple: takesSeveral });
  let latest;

  async function upload(files, options) {
    const attempt = (latest = {});
    const infos = [];
    const optionsFor = (sheets) => readingForm({ sheet: infos[0]?.reading.sheet, ...options }, sheets, (chosen) => onUpload(upload(files, chosen)));
    try {
      if (files.length > 1 && !takesSeveral) throw { title: "Too many files", detail: "This box takes one file." };
      for (const file of files) {
        if (attempt === latest) fill(outcome, el("p.quiet", {}, `Uploading ${file.name}…`));
        infos.push(await send(file, options).catch((error) => Promise.reject({ ...error, title: `${file.name}: ${error.title}` })));
      }
      const { sheets } = infos[0].reading;
      const notes = infos.map((info) => el("p.quiet", {}, `${describe(info)}. `, prose(info.reading.notes.join(" "))));
      const reading = folded("How the file was read", notes, await optionsFor(files.length === 1 && sheets));
      reading.open = Object.keys(options).length > 0 || sheets?.length > 1;
      if (attempt === latest) fill(outcome, reading);
      return infos;
    } catch (error) {
      const again = await optionsFor(error.errors?.find(({ choices }) => choices)?.choices ?? (options.sheet && [options.sheet])).catch(() => "");
      if (attempt !== latest) return null;
      showProblem(outcome, error);
      outcome.append(again);
      return null;
    }
  }

  function take([...files]) {
    if (files.length) onUpload(upload(files, {}));
    // Otherwise choosing the same file, once mended, would not count as a change.
    chooser.value = "";
  }

  chooser.onchange = () => take(chooser.files);
  const box = el("label.drop", {
    ondragover: (event) => event.preventDefault(),
    ondrop: (event) => (event.preventDefault(), take(event.dataTransfer.files)),
  }, chooser, takesSeveral ? "Drop one or more files here, or " : "Drop a file here, or ", el("u", {}, takesSeveral ? "choose them" : "choose one"));
  return { box, outcome, take, forget: () => ((latest = null), fill(outcome)) };
}

export async function showFiles(view) {
  const list = el("ul.plain", { id: "files" });
  const { box, outcome } = uploader("later use", async (upload) => (await upload) && refresh(), true);

  function line(info) {
    const rows = el("div");
    async function remove() {
      if (!confirm(`Delete ${info.filename}?`)) return;
      await call(`v1/datasets/${info.id}`, { method: "DELETE" });
      await refresh();
    }
    return el("li.card", {},
      el("strong", {}, describe(info)),
      el("div.row.small", {},
        el("span.quiet.grow", {}, info.created_at ? `Uploaded ${moment(info.created_at)}` : "Built in", " · ", el("code", {}, info.id)),
        info.columns && button("First rows", async () => fill(rows, preview(info.filename, await firstRows(info)))),
        info.created_at && button("Delete", remove)),
      rows);
  }

  const refresh = async () => fill(list, (await listFiles()).map(line));
  await refresh();
  fill(view, heading("Files"), el("p", {}, "A file stays until you delete it, and every form can use it."), box, outcome, list);
}
