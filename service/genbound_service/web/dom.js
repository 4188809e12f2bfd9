// Every node is made here. Strings become text nodes, so nothing is ever parsed as markup.

export function el(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = Object.assign(document.createElement(name), properties);
  node.classList.add(...classes);
  return fill(node, ...children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

// Descriptions mark names with backticks.
export const prose = (text) =>
  (text ?? "").split("`").map((part, index) => (index % 2 ? el("code", {}, part) : part));

export const button = (text, onclick) => el("button", { type: "button", onclick }, text);

export const badge = (text, tone = text) => el(`span.badge.${tone}`, {}, text.replace("_", " "));

export const folded = (title, ...content) => el("details", {}, el("summary", {}, title), content);

export const table = (rows) =>
  el("table", {}, el("tbody", {}, rows.map(([label, value]) =>
    el("tr", {}, el("th", {}, label), el("td", {}, value)))));

export const problem = (error) =>
  el("div.problem", { role: "alert" }, el("strong", {}, error.title ?? "Error"),
    el("p", {}, prose(error.detail ?? error.message)));
