// The control for a list of claims. A metric's name is made of two choices: what, and in which rows.

import { controlFor } from "./controls.js";
import { button, el, fill, labelled, option, prose } from "./dom.js";
import { Mistake } from "./typed.js";

// The last two are also the keys under which the service gives a metric's names across groups.
const SCOPES = { all: "over all rows", one: "in one group", worst: "in every group", gap: "gap between groups" };
const SCOPE_MEANINGS = {
  worst: "It must hold even in the worst group of the column `group`.",
  gap: "The claim is about its greatest difference between two groups of the column `group`.",
};

function claimRow(claim, { properties: { metric: { metrics }, ...others } }, form) {
  const metric = el("select", {}, option("", "choose…"), metrics.map(({ name, words }) => option(name, words)));
  const scope = el("select", {}, Object.entries(SCOPES).map(([value, words]) => option(value, words)));
  const parts = Object.fromEntries(Object.entries(others).map(([key, part]) => [key, controlFor(key, part, form)]));
  const fields = Object.fromEntries(Object.entries(parts).map(([key, part]) => [key, labelled(key.replace("_", " "), part.node, part.layout)]));
  const { group, at_least, at_most, ...details } = fields;
  const meaning = el("small");
  const chosen = () => metrics.find(({ name }) => name === metric.value);

  function show() {
    for (const [key, field] of Object.entries(details)) field.hidden = key !== chosen()?.detail;
    group.hidden = scope.value !== "one";
    fill(meaning, prose([chosen()?.meaning, SCOPE_MEANINGS[scope.value]].filter(Boolean).join(" ")));
  }

  function values(valueOf) {
    const shown = Object.entries(parts).filter(([key]) => !fields[key].hidden).map(([key, part]) => [key, valueOf(part)]);
    const all = [["metric", chosen()?.[scope.value] ?? chosen()?.name], ...shown];
    return Object.fromEntries(all.filter(([, value]) => value !== undefined));
  }

  const mistake = (node, message) => Object.assign(new Mistake(message), { node });

  function read() {
    const found = values((part) => {
      try {
        return part.read();
      } catch (error) {
        throw Object.assign(error, { node: part.node });
      }
    });
    if (!chosen()) throw mistake(metric, "Choose the metric, or remove this claim.");
    if (!group.hidden && found.group === undefined) throw mistake(parts.group.node, "Name the group.");
    // From the other side, a limit on the worst group says nothing about the rest.
    const [right, wrong] = chosen().higher_is_better ? ["at least", "at_most"] : ["at most", "at_least"];
    if (scope.value === "worst" && wrong in found) {
      throw mistake(parts[wrong].node, `For this metric, “in every group” goes with “${right}”. For the other side, make a claim for each group.`);
    }
    return found;
  }

  const named = metrics.find(({ name, worst, gap }) => [name, worst, gap].includes(claim.metric));
  metric.value = named?.name ?? "";
  scope.value = ["worst", "gap"].find((key) => named && named[key] === claim.metric) ?? (claim.group == null ? "all" : "one");
  for (const [key, part] of Object.entries(parts)) part.write(claim[key]);
  metric.onchange = scope.onchange = show;
  show();
  return {
    nodes: [labelled("metric", metric), Object.values(details), labelled("in which rows", scope), group, at_least, at_most],
    meaning,
    read,
    draft: () => values((part) => part.draft()),
    input: (key) => parts[key]?.node ?? metric,
  };
}

// A program may have sent a claim as text.
function textRow(claim) {
  const input = el("input", { value: claim });
  return { nodes: labelled("claim", input), read: () => input.value, draft: () => input.value, input: () => input };
}

export function claimsControl(name, schema, form) {
  const rows = new Set();
  const list = el("div");
  const more = button("Add a claim", () => add({}).input().focus());

  function add(claim) {
    const row = typeof claim === "string" ? textRow(claim) : claimRow(claim, schema, form);
    const node = el("div.record", {}, row.nodes, button("Remove", remove), row.meaning);
    function remove() {
      rows.delete(row);
      node.remove();
      more.focus();
      form.changed(name);
    }
    rows.add(row);
    list.append(node);
    return row;
  }

  function write(claims) {
    rows.clear();
    fill(list);
    claims?.forEach((claim) => add(claim));
  }

  const each = (valueOf) => (rows.size ? [...rows].map(valueOf) : undefined);
  return {
    node: el("div", { role: "group", ariaLabel: name }, list, more),
    read: () => each((row) => row.read()),
    draft: () => each((row) => row.draft()),
    culprit: ([index, key]) => [...rows][index]?.input(key) ?? more,
    write,
    wide: true,
  };
}
