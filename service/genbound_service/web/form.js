// A form from an operation's JSON Schema.

import { get } from "./api.js";
import { button, el, fill, folded, problem, prose } from "./dom.js";

const forms = (schema) => (schema.anyOf ?? [schema]).flatMap((each) => (each.anyOf ? forms(each) : each));
const takesData = (schema) => forms(schema).some((each) => /Reference$/.test(each.$ref));

function choicesOf(schema) {
  const real = forms(schema).filter((each) => each.type !== "null");
  if (real.length !== 1) return undefined;
  return real[0].type === "boolean" ? [true, false] : real[0].enum;
}

function parse(name, text, schema) {
  if (forms(schema).every((each) => ["string", "null"].includes(each.type))) return text;
  try {
    return JSON.parse(text);
  } catch (error) {
    if (/^[[{]/.test(text)) {
      throw { title: "Invalid input", detail: `${name}: ${error.message}`, errors: [{ field: name }] };
    }
    if (takesData(schema)) return { dataset: text };
    return Number.isFinite(Number(text)) ? Number(text) : text;
  }
}

function control(name, schema, value) {
  const text = value === undefined ? "" : typeof value === "string" ? value : JSON.stringify(value);
  const placeholder = schema.default == null ? "" : String(schema.default);
  const shared = { id: `field-${name}`, name };
  const choices = choicesOf(schema);
  if (choices) {
    const options = choices.map((each) => el("option", { selected: each === value }, String(each)));
    return el("select", shared, el("option", { value: "" }, placeholder && `${placeholder} (default)`), options);
  }
  const properties = { ...shared, value: text, placeholder, spellcheck: false, autocapitalize: "off" };
  return takesData(schema) || text.length > 30 ? el("textarea", { ...properties, rows: 2 }) : el("input", properties);
}

function uploader(name, schema, input) {
  const file = el("input", { type: "file", id: `file-${name}`, onchange: send });
  const options = el("input", { id: `options-${name}`, placeholder: "label=0 drop=id", spellcheck: false });
  const outcome = el("div", { role: "status" });
  const wholeSet = forms(schema).some((each) => each.additionalProperties?.type === "array");
  file.ariaLabel = `Upload a file for ${name}`;

  function use(info, array) {
    input.value = JSON.stringify(array ? { dataset: info.id, array } : { dataset: info.id });
    input.dispatchEvent(new Event("input", { bubbles: true }));
  }

  async function send() {
    if (!file.files.length) return;
    const body = new FormData();
    for (const pair of options.value.split(/\s+(?=\w+=)/).filter(Boolean)) {
      const [option, ...value] = pair.split("=");
      body.append(option.trim(), value.join("=").trim() || "?");
    }
    body.append("file", file.files[0]);
    // The example must not stand in for a file that failed to load.
    input.value = "";
    fill(outcome, el("p.quiet", {}, "Uploading…"));
    try {
      const info = await get("v1/datasets", { method: "POST", body });
      const names = Object.keys(info.arrays);
      const preferred = [name, name === "labels" && "y", "x", names[0]].find((each) => names.includes(each));
      use(info, !wholeSet && preferred);
      const shapes = names.map((each) => `${each}: ${info.arrays[each].shape.join(" × ")}`);
      fill(outcome,
        el("p.quiet", {}, `${info.filename} holds ${shapes.join(", ")}. `, info.reading.notes.join(" ")),
        !wholeSet && names.length > 1 && names.map((each) => button(`Use ${each}`, () => use(info, each))));
    } catch (error) {
      fill(outcome, problem(error), el("label", { htmlFor: options.id }, "How to read the file"),
        el("div.row", {}, options, button("Upload again", send)));
    }
  }
  return [file, outcome];
}

export function buildForm(entry) {
  const { properties, required = [] } = entry.schema;
  const isRequired = ([name]) => required.includes(name);
  const ordered = Object.entries(properties).sort((a, b) => isRequired(b) - isRequired(a));
  const fields = ordered.map(([name, schema]) => {
    const input = control(name, schema, entry.example[name]);
    const node = el(input.tagName === "TEXTAREA" ? "div.field.wide" : "div.field", {},
      el("label", { htmlFor: input.id }, name), input,
      takesData(schema) && uploader(name, schema, input), el("small", {}, prose(schema.description)));
    return { name, schema, input, node, main: required.includes(name) || name in entry.example };
  });
  const grid = (main) => el("div.fields", {}, fields.filter((each) => each.main === main).map((each) => each.node));
  const more = fields.filter((each) => !each.main).length;
  return {
    nodes: [grid(true), more > 0 && folded(`More fields (${more})`, grid(false))],
    read: () => Object.fromEntries(fields.filter(({ input }) => input.value.trim())
      .map(({ name, schema, input }) => [name, parse(name, input.value.trim(), schema)])),
    blame(faults = []) {
      for (const { name, input } of fields) {
        const atFault = faults.some((fault) => fault.field.split(".")[0] === name);
        input.ariaInvalid = String(atFault);
        if (atFault) input.closest("details")?.setAttribute("open", "");
      }
    },
  };
}
