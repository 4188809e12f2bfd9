// The file that a field reads: a new upload, one that the service has already, or a job's model.

import { get } from "./api.js";
import { el, fill, option } from "./dom.js";
import { describe, firstRows, preview, uploader } from "./files.js";
import { Mistake } from "./typed.js";

export const TYPED = "\0typed";

export class Source {
  // The file's description, or null.
  info = null;
  rows = el("div");
  #sample;
  #trouble;
  #others = [];
  // Each choice has its own, so that a slow answer about an earlier one is ignored.
  #turn;

  // `supply(act)` carries out the user's choice. `onChange()` follows every change of `info`.
  // `models` are the jobs whose models it offers, and `fits` says which files it lists.
  constructor(name, files, { supply, onChange = () => {}, mayType, takesSeveral, models = [], fits = () => true }) {
    Object.assign(this, { files, onChange, mayType, models, fits });
    this.upload = uploader(name, (sent) => supply(() => this.#receive(sent)), takesSeveral);
    this.select = el("select", {
      onchange: () => supply(() => this.pick(this.select.value)),
      // Another field may have uploaded a file since.
      onfocus: () => this.#list(this.select.value),
    });
    this.#list("");
  }

  layout() {
    return el("div.field", {}, el("div.row", {}, this.upload.box, this.select), this.upload.outcome, this.rows);
  }

  #list(chosen) {
    // A job's data sets have ids that begin with its own.
    const jobOf = (id) => this.models.find((job) => id.startsWith(job.id));
    const models = this.models.map((job) => option(jobOf(chosen) === job ? chosen : job.id, job.title));
    const files = [...this.files.values()].filter((each) => !jobOf(each.id) && (each.id === chosen || this.fits(each)));
    fill(this.select, option("", models.length ? "or pick a model or a file…" : "or pick a file…"),
      models.length > 0 && el("optgroup", { label: "Trained here" }, models),
      files.map((each) => option(each.id, describe(each))), this.mayType && option(TYPED, "type or paste the values"));
    this.select.value = chosen;
  }

  #set(id, trouble, info = null) {
    [this.info, this.#sample, this.#trouble, this.#turn] = [info, null, trouble, {}];
    this.#list(id);
    fill(this.rows);
    this.onChange();
    return this.#turn;
  }

  async #open(id) {
    if (this.models.some((job) => job.id === id)) return this.#open((await get(`v1/jobs/${id}`)).result.model.dataset);
    const info = this.files.get(id) ?? await get(`v1/datasets/${encodeURIComponent(id)}`);
    this.files.set(info.id, info);
    if (!info.columns) return { info };
    const [sample, { label }] = await Promise.all([firstRows(info), get(`v1/datasets/${info.id}/columns`)]);
    return { info: { ...info, label }, sample };
  }

  async #use(id) {
    const turn = this.#set(id, "The file is still being opened.");
    const { info, sample, failure } = await this.#open(id).catch((error) => ({ failure: error }));
    if (turn !== this.#turn) return;
    if (failure) {
      this.#set("", `This data cannot be opened: ${failure.detail}`);
      return fill(this.rows, el("p.quiet", {}, this.#trouble));
    }
    this.#set(info.id, undefined, info);
    this.#sample = sample;
    fill(this.rows, sample && preview(info.filename ?? "this table", sample));
  }

  async #receive(sent) {
    const turn = this.#set("", "The upload has not finished.");
    const infos = await sent;
    if (turn !== this.#turn) return;
    if (!infos) return this.#set("", "The upload failed. Mend the file and choose it again, or pick another.");
    for (const info of infos) this.files.set(info.id, info);
    this.#others = infos.slice(1).map(({ id }) => id);
    return this.#use(infos[0].id);
  }

  // The ids of the files that were uploaded together with this one. They are given out once.
  takeOthers() {
    return this.#others.splice(0);
  }

  // `id` is a data set's, that of one of the `models`, TYPED, or "" for none.
  async pick(id) {
    this.upload.forget();
    return id && id !== TYPED ? this.#use(id) : this.#set(id);
  }

  get isEmpty() {
    return !this.select.value && !this.#trouble;
  }

  // The file's id, if there is one.
  read() {
    if (this.#trouble) throw new Mistake(this.#trouble);
    return this.info?.id;
  }

  // Each has `cells()`, which gives its first rows.
  get columns() {
    const sample = this.#sample;
    const cells = (place) => (place < sample?.columns.length ? sample.rows.map((row) => String(row[place])) : []);
    const columns = this.info?.columns ?? Object.keys(this.info?.arrays ?? {}).map((name) => ({ name, type: "array" }));
    return columns.map((column, place) => ({ ...column, cells: () => cells(place) }));
  }
}
