// The fields of one form of an operation's request, from its JSON Schema.

import { claimsControl } from "./claims.js";
import { controlFor } from "./controls.js";
import { dataControl } from "./data.js";
import { capitalized, el, fill, folded, prose } from "./dom.js";
import { rowMatcher } from "./join.js";
import { dataKind, variants } from "./schema.js";
import { Mistake } from "./typed.js";

// A field that no form lists serves them all.
export const fieldsOf = ({ schema, forms }, form) =>
  Object.keys(schema.properties).filter((name) => form?.fields.includes(name) || !forms.some((each) => each.fields.includes(name)));

const pathOf = (fault) => fault.field.replace(/^fixed\./, "").split(".");

// The service words a fault so that it can follow the field's name.
const sentence = (name, message) => message.replace(/^Input (?=should)|^(?=(is|has|holds|lacks|names|needs|leaves|could|must) )/, `\`${name}\` `);

const isData = ({ kind, isSetting }) => Boolean(kind) && !isSetting;
const takesColumn = (control) => isData(control) && ["vector", "array"].includes(control.kind);

export class Form {
  #fields = new Map();
  #uploads = new Set();
  // For each file, the source that took it first. Others that read it follow that one.
  #takers = new Map();
  #pairs;
  // The fields that still hold the example's values.
  example = new Set();

  // `files` and `models` are what the service has already. A `useCase` has main fields of its own.
  constructor(entry, names, { files, models, useCase, onChange }) {
    Object.assign(this, { entry, models, useCase, onChange, files: new Map(files.map((info) => [info.id, info])) });
    for (const name of names) this.#fields.set(name, this.#field(name, entry.schema.properties[name]));
    this.#pairs = entry.paired_fields.filter((pair) => pair.every((name) => names.includes(name))).map((pair) => {
      const [first, second] = pair.map((name) => this.#fields.get(name));
      const ids = rowMatcher("their position, unless ids disagree", () => this.supply(second.control, () => {}));
      second.message.before(ids.node);
      return { first, second, ids };
    });
    // Data comes first: the other fields refer to it.
    const ordered = [...this.#fields.values()].sort((a, b) => isData(b.control) - isData(a.control));
    const [main, others] = [true, false].map((wanted) => ordered.filter((each) => each.main === wanted).map((each) => each.node));
    this.nodes = [el("div.fields", {}, main), others.length > 0 && folded(`More settings (${others.length})`, el("div.fields", {}, others))];
  }

  #field(name, schema) {
    const control = this.#control(name, schema);
    const isRequired = [...this.entry.schema.required ?? [], ...this.useCase?.required ?? []].includes(name);
    const message = el("p.mistake", { id: `mistake-${name}`, role: "alert" });
    const help = el("small", { id: `help-${name}` }, prose(schema.description));
    Object.assign(control.node, { id: `field-${name}` }).setAttribute("aria-describedby", `${message.id} ${help.id}`);
    // A text box also reports a change when it loses the focus, which is no edit.
    const events = { oninput: () => this.changed(name), onchange: ({ target }) => target.matches("select") && this.changed(name) };
    const node = el(control.wide ? "div.field.wide" : "div.field", events,
      el(isRequired ? "label.required" : "label", { htmlFor: control.node.id }, name), control.wide && help,
      control.layout ?? control.node, message, !control.wide && help);
    return { name, schema, control, node, message, main: (this.useCase ?? this.entry).main_fields.includes(name) };
  }

  #control(name, schema) {
    if (dataKind(schema)) return dataControl(name, schema, this);
    const listed = schema.items && variants(schema.items).find((each) => each.$ref);
    const record = listed && this.entry.schema.$defs[listed.$ref.split("/").at(-1)];
    return record?.properties.metric?.metrics ? claimsControl(name, record, this) : controlFor(name, schema, this);
  }

  get #data() {
    return [...this.#fields.values()].filter(({ control }) => control.kind);
  }

  changed(name) {
    this.example.delete(name);
    this.#mark(this.#fields.get(name));
    this.onChange();
  }

  // The user gives a field data of their own, by `act`. Nothing of the example may mix with that.
  supply(control, act) {
    const work = this.#supply(control, act).finally(() => this.#uploads.delete(work));
    this.#uploads.add(work);
  }

  async #supply(control, act) {
    const { source } = control;
    const before = source.info?.columns && this.tookFirst(source) && source.info;
    this.example.delete(control.name);
    for (const name of this.example) this.#fields.get(name).control.write(undefined);
    this.example.clear();
    const acting = act();
    // Fields that followed this one to its file must not go on reading that when it is replaced.
    const followers = this.#data.filter((other) => before && !source.info && other.control.source.info?.id === before.id);
    for (const other of followers) other.control.source.pick("");
    this.changed(control.name);
    await acting;
    if (source.info?.columns?.length > 1 && takesColumn(control)) {
      const waiting = this.#data.filter((other) => other.main && takesColumn(other.control) && other.control.source.isEmpty);
      for (const other of waiting) await other.control.source.pick(source.info.id);
    }
    await control.refresh();
    for (const field of this.#columnFields(control.name)) field.control.offer(control.columns(), field.main);
    for (const { first, second, ids } of this.#pairs) {
      await ids.offer(first.control.source.info, second.control.source.info);
    }
    this.changed(control.name);
  }

  // Gives a file to a field, as if the user had chosen it there.
  async start(name, reference) {
    const { control } = this.#fields.get(name);
    await this.#supply(control, () => (control.kind === "table" ? control.write(reference) : control.source.pick(reference.dataset)));
  }

  #columnFields(table) {
    return [...this.#fields.values()].filter(({ schema }) => (schema.column_of ?? schema.rows_of) === table);
  }

  tookFirst(source) {
    const { id } = source.info;
    if (this.#takers.get(id)?.info?.id !== id) this.#takers.set(id, source);
    return this.#takers.get(id) === source;
  }

  // The values seen in the column that the field `name` names.
  valuesOf(name) {
    const { schema, control } = this.#fields.get(name) ?? {};
    const column = this.#fields.get(schema?.column_of)?.control.columns().find((each) => each.name === control.node.value);
    return [...new Set(column?.cells?.())].sort();
  }

  async write(request, example = []) {
    this.example = new Set(example.filter((name) => this.#fields.has(name)));
    for (const { name, control } of this.#data) {
      await control.write(request[name]);
      for (const field of this.#columnFields(name)) field.control.offer(control.columns());
    }
    for (const { first, second, ids } of this.#pairs) {
      const [own, other] = [request[first.name], request[second.name]];
      const chosen = { on: own?.on ?? other?.on, join_on: other?.on, by_position: own?.by_position || other?.by_position };
      await ids.offer(first.control.source.info, second.control.source.info, { chosen });
    }
    for (const field of this.#fields.values()) {
      if (!field.control.kind) field.control.write(request[field.name]);
      this.#mark(field);
      // No value is sent unseen.
      if (request[field.name] != null) field.node.closest("details")?.setAttribute("open", "");
    }
  }

  #values(onMistake) {
    function valueOf(name, control) {
      try {
        return control.read();
      } catch (error) {
        if (!(error instanceof Mistake)) throw error;
        onMistake({ field: name, message: error.message, node: error.node });
        return control.draft();
      }
    }
    const values = {};
    for (const { name, control } of this.#fields.values()) {
      const value = valueOf(name, control);
      if (value === undefined && this.useCase?.required.includes(name)) onMistake({ field: name, message: "is needed for this task" });
      if (value !== undefined) values[name] = value;
    }
    for (const { first, second, ids } of this.#pairs) {
      const { on, join_on, by_position } = valueOf(second.name, ids);
      const [own, other] = [values[first.name], values[second.name]];
      if (on && own?.dataset) own.on = on;
      if (other?.dataset && (on || by_position)) Object.assign(other, { on: join_on, by_position });
    }
    return values;
  }

  // What has been entered so far, understood or not.
  draft() {
    return this.#values(() => {});
  }

  // The request, once every upload has ended. Throws a problem that names the fields at fault.
  async read() {
    while (this.#uploads.size) await Promise.all(this.#uploads);
    const errors = [];
    const request = this.#values((fault) => errors.push(fault));
    if (errors.length) throw { errors, detail: errors.map((each) => `${each.field}: ${each.message}`).join(" ") };
    return request;
  }

  // Shows a fault at its field, or none. Gives the input where it can be mended.
  #mark({ name, control, node, message }, fault) {
    fill(message, fault && prose(capitalized(sentence(name, fault.message))));
    node.classList.toggle("example", this.example.has(name));
    node.querySelector("[aria-invalid]")?.removeAttribute("aria-invalid");
    if (!fault) return null;
    node.closest("details")?.setAttribute("open", "");
    const input = fault.node ?? control.culprit?.(pathOf(fault).slice(1)) ?? control.node;
    return Object.assign(input, { ariaInvalid: "true" });
  }

  // The service asks for the fields of any form. Only this form's are on the screen.
  #inThisForm(fault) {
    const isElsewhere = (word) => word in this.entry.schema.properties && !this.#fields.has(word);
    if (fault.code !== "required" || !`${pathOf(fault)[0]} ${fault.message}`.match(/\w+/g).some(isElsewhere)) return fault;
    const draft = this.draft();
    const empty = this.entry.forms.flatMap(({ fields }) => fields).filter((name) => this.#fields.has(name) && !(name in draft));
    const field = empty.find((name) => name === pathOf(fault)[0]) ?? empty.find((name) => this.#fields.get(name).main);
    return field ? { field, message: "is needed. If you have something else, say so under “What do you have?”" } : fault;
  }

  // Shows each fault at its field, and says whether all of them found one.
  blame(given = []) {
    const faults = given.map((fault) => this.#inThisForm(fault));
    const fieldOf = (fault) => this.#fields.get(pathOf(fault)[0]);
    const inputs = [...this.#fields.values()].map((field) => this.#mark(field, faults.find((each) => fieldOf(each) === field)));
    const first = inputs.find(Boolean);
    first?.focus();
    first?.scrollIntoView({ block: "center" });
    return faults.length > 0 && faults.every(fieldOf);
  }
}
