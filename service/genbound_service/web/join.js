// Several files as one table: side by side with their rows matched, or one below the other.

import { get } from "./api.js";
import { columnOptions } from "./columns.js";
import { button, el, fill, folded, labelled, option, prose } from "./dom.js";
import { describe } from "./files.js";
import { Source } from "./source.js";
import { Mistake } from "./typed.js";

const BY_POSITION = "\0position";

// Asks the service about a table and the others that a reference adds to it.
const ask = (question, { dataset, ...others }) =>
  get(`v1/datasets/${dataset}/${question}?${new URLSearchParams(Object.entries(others).filter(([, value]) => value !== undefined))}`);

// The choice of an id in each of two files. `unchosen` is what it means to choose none.
export function rowMatcher(unchosen, onChoice) {
  const [own, other, outcome] = [el("select", { onchange: onChoice }), el("select", { onchange: onChoice }), el("p.quiet.wide", { role: "status" })];
  const [ownField, otherField] = [labelled("Match the rows by", own), labelled("with the ids", other)];
  const node = el("div.fields", { hidden: true }, ownField, otherField, outcome);
  let suggestedFor;
  let turn;

  function draft() {
    if (node.hidden || !own.value) return {};
    return own.value === BY_POSITION ? { by_position: true } : { on: own.value, join_on: other.value || undefined };
  }

  function list(first, second, { on, join_on, by_position }) {
    const [mine, theirs] = [on, join_on ?? (second.columns.some(({ name }) => name === on) ? on : "")].map((name) => String(name ?? ""));
    fill(own, option("", unchosen), option(BY_POSITION, "their position: both files are in one order"), columnOptions(first.columns, mine));
    fill(other, option("", "choose…"), columnOptions(second.columns, theirs));
    [own.value, other.value] = [by_position ? BY_POSITION : mine, theirs];
    ownField.firstChild.textContent = `Match the rows of ${first.filename ?? "the first table"} by`;
    otherField.firstChild.textContent = `with the ids of ${second.filename ?? "the second table"} in`;
    otherField.hidden = !mine;
  }

  async function verdict(first, second, { on, join_on }) {
    const [rows, otherRows] = [first.rows, second.rows].map((count) => count.toLocaleString("en"));
    if (!on || !join_on) return `The files have ${rows} and ${otherRows} rows. No ids are compared.`;
    const { matches: [match] } = await ask("ids", { dataset: first.id, join: second.id, on, join_on });
    const found = `${match.matched.toLocaleString("en")} of ${rows} rows matched.`;
    if (!match.usable) return `${found} The second file has ${otherRows} rows, and each id must be in both files exactly once.`;
    return match.counts_rows ? `${found} But these columns only count the rows, so this is a match by position.` : found;
  }

  // `first` and `second` describe the files. Without a `chosen` match, the choice stays; and if
  // there is none, new files that `maySuggest` get the ids that the service finds in both.
  async function offer(first, second, { chosen, maySuggest = true } = {}) {
    const mine = (turn = {});
    const kept = chosen ?? (own.value === BY_POSITION ? {} : { on: own.value || undefined, join_on: other.value || undefined });
    const files = String([first?.id, second?.id]);
    // That two files are in one order is said of those two alone.
    let match = !chosen && files === suggestedFor ? draft() : kept;
    node.hidden = !first?.columns || !second?.columns || first.id === second.id;
    if (node.hidden) return void (suggestedFor = undefined);
    try {
      if (!chosen && !match.on && files !== suggestedFor && maySuggest) {
        const { matches } = await ask("ids", { dataset: first.id, join: second.id });
        match = matches.find((each) => !each.counts_rows) ?? {};
      }
      if (mine !== turn) return;
      suggestedFor = files;
      list(first, second, match);
      const words = await verdict(first, second, draft());
      if (mine === turn) fill(outcome, words);
    } catch (error) {
      if (mine === turn) fill(outcome, prose(error.detail));
    }
  }

  function read() {
    if (draft().on && !draft().join_on) throw Object.assign(new Mistake("Choose the second file's column of ids."), { node: other });
    return draft();
  }

  return { node, select: own, offer, read, draft };
}

// The files that are added to the table in `first`.
export function otherTables(name, first, supply) {
  const matcher = rowMatcher("choose…", () => supply(() => {}));
  const second = new Source(`${name}-join`, first.files, { supply });
  const next = new Source(`${name}-stack`, first.files, { supply: (act) => supply(() => act().then(takeNext)), takesSeveral: true });
  const stacked = el("ul.plain");
  const beside = folded("Add columns from a second file, such as the labels", second.layout(), matcher.node);
  const below = folded("Add rows from more files, such as other models' logs", stacked, next.layout());
  const node = el("div", {}, beside, below);
  let stack = [];
  let combined;
  let turn;
  second.select.ariaLabel = `Second file of ${name}`;
  next.select.ariaLabel = `Further file of ${name}`;

  function setStack(ids) {
    stack = ids;
    const line = (id, place) => el("li.row.small", {}, el("span.grow", {}, first.files.has(id) ? describe(first.files.get(id)) : "A deleted file"),
      button("Remove", () => supply(() => setStack(stack.toSpliced(place, 1)))));
    fill(stacked, stack.map(line));
    below.open ||= stack.length > 0;
  }

  async function takeNext() {
    if (!next.info) return;
    setStack([...stack, next.info.id, ...next.takeOthers()]);
    await next.pick("");
  }

  function draft() {
    const { join_on, ...match } = matcher.draft();
    const join = second.info && { join: second.info.id, ...match, join_on: join_on === match.on ? undefined : join_on };
    return { ...join, stack: stack.length ? stack : undefined };
  }

  // Until the files can be combined, the first one's columns stand in. A run then says what is wrong.
  async function refresh(chosen) {
    const mine = (turn = {});
    const others = first.takeOthers();
    if (others.length) setStack(others);
    await matcher.offer(first.info, second.info, { chosen });
    const isCombined = first.info && (second.info || stack.length > 0);
    const found = isCombined && await ask("columns", { dataset: first.info.id, ...draft() }).catch(() => null);
    if (mine === turn) combined = found?.columns;
  }

  async function write(reference) {
    await second.pick(reference.join ?? "");
    setStack(reference.stack ?? []);
    beside.open = Boolean(reference.join);
    await refresh(reference.on != null || reference.by_position ? reference : undefined);
  }

  function read() {
    next.read();
    if (!second.read()) return draft();
    beside.open = true;
    if (matcher.node.hidden) throw new Mistake("The second file must be another table.");
    if (!Object.keys(matcher.read()).length) throw Object.assign(new Mistake("Say how the two files' rows are matched."), { node: matcher.select });
    return draft();
  }

  // A column keeps the first rows that its file gave it.
  const columns = () => combined?.map((column) => ({ ...[...first.columns, ...second.columns].find((each) => each.name === column.name), ...column }));
  return { node, write, read, draft, refresh, columns: () => columns() ?? first.columns };
}
