// The tasks, grouped by the question that they answer. A search or a file narrows them down.

import { addressOf } from "./address.js";
import { get } from "./api.js";
import { el, fill, folded, heading } from "./dom.js";
import { describe, uploader } from "./files.js";
import { dataKind, fieldForFile } from "./schema.js";

// Of each group, so many show before it is unfolded.
const LEADING = 8;
// What people call the things that many tasks share.
const LIMIT_WORDS = "confidence intervals error bars";
const FILE_WORDS = "upload file table spreadsheet csv tsv excel xlsx parquet json jsonl npy npz";

// The descriptions of fields, and the names of metrics, learners and the like.
const wordsIn = (schema) =>
  (schema instanceof Object ? [schema.description, schema.enum ?? Object.values(schema).map(wordsIn)].flat(Infinity) : []);

// An operation, and then each of its use cases.
function tasksOf(entry) {
  const field = fieldForFile(entry);
  const about = [entry.name, entry.statement, entry.source, entry.topic_title, ...wordsIn(entry.schema),
    field && FILE_WORDS, entry.topic !== "papers" && "delta" in entry.schema.properties && LIMIT_WORDS];
  const common = { entry, kind: field && dataKind(entry.schema.properties[field]) };
  return [
    { ...common, title: entry.title, text: [entry.title, ...about] },
    ...entry.use_cases.map((each, use) => ({ ...common, ...each, use, text: [each.title, each.advice] })),
  ];
}

function suits({ entry, kind, reads_logs = false }, files) {
  const isLog = files.every(({ columns }) => columns?.some(({ role }) => role));
  if (!kind || entry.topic === "papers" || reads_logs !== isLog) return false;
  const isTable = ({ columns, arrays }) => columns || Object.keys(arrays).length > 1;
  return kind === "table" ? files.every(isTable) : files.length === 1;
}

// Files with the same columns go one below the other, and otherwise two go side by side.
function referenceTo([first, ...others]) {
  const names = ({ columns }) => String(columns?.map(({ name }) => name).sort());
  const isJoin = others.length === 1 && names(first) !== names(others[0]) && !first.columns?.some(({ role }) => role);
  return { dataset: first.id, ...(isJoin ? { join: others[0].id } : others.length && { stack: others.map(({ id }) => id) }) };
}

export async function showHome(view, operations, state) {
  const tasks = operations.flatMap(tasksOf);
  const [groups, chosen] = [el("div.topics"), el("div", { role: "status" })];
  const search = el("input", { type: "search", ariaLabel: "Search", placeholder: "Search: recall, leaderboard, privacy…", oninput: list });
  const { box, outcome } = uploader("any task", async (upload) => offerFor((await upload) ?? []), true);
  let files = [];

  function line({ entry, title, use }) {
    const href = addressOf(entry, { use, file: files.length ? referenceTo(files) : undefined });
    return el("li", {}, el("a", { href }, title), " ", el("code.quiet", {}, entry.name));
  }

  function group([topic, found], isNarrowed) {
    const shown = isNarrowed ? found.length : found[0].entry.topic === "papers" ? 0 : LEADING;
    const more = found.slice(shown);
    return el("section.card", {}, el("h2", {}, topic), el("ul.plain", {}, found.slice(0, shown).map(line)),
      more.length > 0 && folded(shown ? `${more.length} more` : `Show all ${more.length}`, el("ul.plain", {}, more.map(line))));
  }

  function list() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const matches = ({ text }) => words.every((word) => text.some((each) => String(each ?? "").toLowerCase().includes(word)));
    const found = tasks.filter((task) => matches(task) && (!files.length || suits(task, files)));
    const topics = [...Map.groupBy(found, ({ entry }) => entry.topic_title)];
    fill(groups, found.length ? topics.map((each) => group(each, words.length + files.length > 0)) : el("p", { role: "status" }, "Nothing matches."));
  }

  function offerFor(found) {
    [files, search.value] = [found, ""];
    if (view.isConnected) history.replaceState(null, "", files.length ? `#?files=${JSON.stringify(files.map(({ id }) => id))}` : "#");
    fill(chosen, files.length > 0 && el("p", {}, "What you can do with ", el("strong", {}, files.map(describe).join(", ")), ". ",
      el("a", { href: "#" }, "Show every task")));
    list();
  }

  offerFor(await Promise.all((state.files ?? []).map((id) => get(`v1/datasets/${encodeURIComponent(id)}`))).catch(() => []));
  fill(view, heading("What do you want to know?"),
    el("p", {}, "Start from your file: predictions, grades, an evaluation's log, or training data. Or choose a task below."),
    el("div.field.start", {}, box, outcome, search), chosen, groups);
}
