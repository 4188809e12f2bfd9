// Every node is made here. Strings become text nodes, so nothing that a user wrote is parsed as markup.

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

let lastId = 0;
export const newId = () => `node-${++lastId}`;

// Descriptions mark names with backticks.
export const prose = (text) =>
  (text ?? "").split("`").map((part, index) => (index % 2 ? el("code", {}, part) : part));

// A field's name, before its colon, stays as it is written.
export const capitalized = (text) => (/^[\w.]+:/.test(text) ? text : text.charAt(0).toUpperCase() + text.slice(1));

export const moment = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

export const badge = (word) => el(`span.badge.${word}`, {}, word);

export const folded = (title, ...content) => el("details", {}, el("summary", {}, title), content);

export const option = (value, text = value) => el("option", { value }, text);

export const labelled = (text, control, layout = control) =>
  el("div.field", {}, el("label", { htmlFor: (control.id ||= newId()) }, text), layout);

export function heading(text) {
  document.title = `${text} · genbound`;
  return el("h1", { tabIndex: -1 }, text);
}

export const problem = (error) =>
  el("div.problem", { role: "alert", tabIndex: -1 },
    el("strong", {}, error.title ?? "Error"), el("p", {}, prose(capitalized(error.detail ?? error.message ?? ""))),
    error.status >= 500 && error.request_id && el("small", {}, "The service's log has this under ", el("code", {}, error.request_id)));

export function showProblem(node, error) {
  fill(node, problem(error));
  // Where a key is needed, its box has the focus.
  if (error.status !== 401) node.firstChild.focus();
}

// If its action fails, it says so after the row that it stands in.
export function button(text, action) {
  const trouble = el("div");
  const node = el("button", { type: "button" }, text);
  node.onclick = async () => {
    trouble.remove();
    try {
      await action();
    } catch (error) {
      (node.closest(".row") ?? node).after(trouble);
      showProblem(trouble, error);
    }
  };
  return node;
}
