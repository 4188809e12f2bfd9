// Choosing a table's columns. What a column can serve as, and why not, is the service's word.

import { button, el, fill, labelled, newId, option, prose } from "./dom.js";
import { variantOf } from "./schema.js";
import { Mistake } from "./typed.js";

// Of a wider table, the search finds the others.
const MOST_CHECKBOXES = 200;
const MOST_REASONS = 8;

export const SEVERAL = "\0several";

const columnOption = ({ name, type, missing }) => option(name, `${name} (${type}${missing ? `, ${missing} missing` : ""})`);

// A choice outlives its file. If the next file lacks that column, the list says so.
export function columnOptions(columns, chosen) {
  const isAbsent = chosen && chosen !== SEVERAL && !columns.some(({ name }) => name === chosen);
  return [isAbsent && option(chosen, columns.length ? `${chosen} (not in this file)` : chosen), columns.map(columnOption)];
}

// Why a column is taken only if the user ticks it.
export function whySetAside({ like_id, is_index, name_in_doubt }) {
  return like_id ?? (is_index ? "is the rows' index" : name_in_doubt ? "may have a cell for its name" : undefined);
}

function reasons(lead, columns, why) {
  const more = columns.length - MOST_REASONS;
  return columns.length > 0 && [lead, el("ul", {},
    columns.slice(0, MOST_REASONS).map((each) => el("li", {}, el("code", {}, each.name), " ", prose(why(each)))),
    more > 0 && el("li", {}, `and ${more.toLocaleString("en")} more`))];
}

// Checkboxes for any number of columns. Given `whyAside`, they are features, which must be numbers,
// and every column that is left out is accounted for.
export function columnSet(legend, columns, chosen, whyAside) {
  const ticked = new Set(chosen);
  const [boxes, count, notes] = [el("div.boxes"), el("span.quiet"), el("div.notes", { role: "status" })];
  const search = el("input.grow", { type: "search", ariaLabel: `Search the ${legend}`, placeholder: "Search the columns" });
  const [all, none] = [button("", () => tick(matching(), true)), button("", () => tick(matching(), false))];
  const node = el("fieldset.columns", {}, el("legend", {}, legend), el("div.row.small", {}, search, all, none, count), boxes, notes);
  // The column that has another role, such as the labels.
  let taken;

  const offered = () => columns.filter(({ name }) => name !== taken);
  const matching = () => offered().filter(({ name }) => name.toLowerCase().includes(search.value.trim().toLowerCase()));
  const draft = () => [...ticked].filter((name) => name !== taken);

  function explain() {
    count.textContent = `${draft().length.toLocaleString("en")} of ${offered().length.toLocaleString("en")} ticked`;
    if (!whyAside) return;
    // These stay ticked, so that the service refuses them: one mistyped cell must not cost a feature.
    const unfit = offered().filter((each) => ticked.has(each.name) && each.not_numbers);
    const leftOut = offered().filter((each) => !ticked.has(each.name));
    fill(notes,
      unfit.length > 0 && el("div.notice", {}, reasons("These are not numbers. Mend the file, or leave them out.", unfit, (each) => each.not_numbers),
        button("Leave them out", () => tick(unfit, false))),
      reasons("Left out:", leftOut, (each) => whyAside(each) ?? each.not_numbers ?? "is not ticked"));
  }

  function draw() {
    const found = matching();
    const box = ({ name }) => el("label", {}, el("input", {
      type: "checkbox",
      checked: ticked.has(name),
      oninput: ({ target }) => (ticked[target.checked ? "add" : "delete"](name), explain()),
    }), name);
    const more = found.length - MOST_CHECKBOXES;
    fill(boxes, found.slice(0, MOST_CHECKBOXES).map(box), more > 0 && el("span.quiet", {}, `Search to see the other ${more.toLocaleString("en")}.`));
    [all.textContent, none.textContent] = search.value.trim() ? ["Tick these", "Untick these"] : ["Tick all", "Untick all"];
    explain();
  }

  function tick(some, wanted) {
    for (const { name } of some) ticked[wanted ? "add" : "delete"](name);
    draw();
    node.dispatchEvent(new Event("input", { bubbles: true }));
  }

  function read() {
    if (!draft().length) throw new Mistake("Tick at least one column.");
    return draft();
  }

  // A search changes nothing in the request, and Enter in it must not start a job.
  search.oninput = (event) => (event.stopPropagation(), draw());
  search.onkeydown = ({ key }) => key !== "Enter";
  draw();
  return { node, read, draft, reserve: (name) => ((taken = name), draw()) };
}

// The control for a field that names columns of the table which another field holds.
export function columnName(field, schema) {
  const node = el("select");
  const ticks = el("div");
  const onlySeveral = !variantOf(schema, "string");
  let columns = [];
  let several;
  let isTouched = false;

  function unchosen() {
    const marked = columns.filter(({ role }) => role === field).map(({ name }) => name);
    if (marked.length) return marked.length > 1 ? `choose: ${marked.join(", ")}` : `from the log: ${marked[0]}`;
    return columns.length ? "none" : "choose a file first";
  }

  function write(value) {
    const chosen = Array.isArray(value) ? SEVERAL : value ?? "";
    fill(node, option("", unchosen()), variantOf(schema, "array") && option(SEVERAL, "several columns…"), !onlySeveral && columnOptions(columns, chosen));
    node.value = chosen;
    several = Array.isArray(value) && columnSet(`columns of ${field}`, columns, value);
    fill(ticks, several.node);
  }

  const draft = () => (several ? several.draft() : node.value || undefined);

  // An untouched field `mayGuess` the column of its own name. A log needs no guess: it has roles.
  function offer(found, mayGuess) {
    columns = found;
    const guesses = mayGuess && !isTouched && !onlySeveral && !columns.some(({ role }) => role);
    write(draft() ?? (guesses ? columns.find(({ name }) => name.toLowerCase() === field)?.name : undefined));
  }

  node.onchange = () => ((isTouched = true), write(node.value === SEVERAL ? [] : node.value || undefined));
  write();
  return { node, layout: [node, ticks], read: () => (several ? several.read() : draft()), draft, write, offer };
}

// The control for a field that keeps only the rows with given values. There is always a spare line.
export function rowFilter(field) {
  const node = el("div", { role: "group", ariaLabel: field });
  let columns = [];
  let lines = [];

  function line([name, wanted]) {
    const column = el("select", { onchange: () => write(draft()) }, option("", "every row"), columnOptions(columns, name));
    const cells = new Set(columns.find((each) => each.name === name)?.cells?.());
    const known = el("datalist", { id: newId() }, [...cells].map((cell) => option(cell)));
    const value = el("input", { value: wanted, autocomplete: "off" });
    value.setAttribute("list", known.id);
    column.value = name;
    return { column, value, node: el("div.row.bottom", {}, labelled("rows whose column", column), name && labelled("equals", value, [value, known])) };
  }

  function write(filter) {
    lines = [...Object.entries(filter ?? {}), ["", ""]].map(line);
    fill(node, lines.map((each) => each.node));
  }

  function draft() {
    const pairs = lines.filter(({ column }) => column.value).map(({ column, value }) => [column.value, value.value]);
    return pairs.length ? Object.fromEntries(pairs) : undefined;
  }

  return { node, wide: true, read: draft, write, offer: (found) => ((columns = found), write(draft())) };
}
