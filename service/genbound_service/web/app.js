// Chooses the view from the address.

import { get, setKey } from "./api.js";
import { el, fill, problem } from "./dom.js";
import { showJob, showJobs } from "./jobs.js";
import { showOperation } from "./operation.js";

const FAMILIES = { bounds: "Bounds", experiments: "Experiments" };
const byId = (id) => document.getElementById(id);
let catalogue;

async function loadCatalogue() {
  const lists = Object.keys(FAMILIES).map(async (family) => [family, await get(`v1/${family}`)]);
  catalogue = Object.fromEntries(await Promise.all(lists));
  const groups = (make) => Object.entries(catalogue).map(([family, entries]) => make(family, entries));
  fill(byId("operations"), groups((family, entries) => [el("h2", {}, FAMILIES[family]),
    entries.map(({ name, title }) => el("a", { href: `#${family}/${name}`, title }, name))]));
  fill(byId("picker"), el("option", { value: "jobs" }, "Choose an operation…"), groups((family, entries) =>
    el("optgroup", { label: FAMILIES[family] },
      entries.map(({ name, title }) => el("option", { value: `${family}/${name}` }, `${name}: ${title}`)))));
}

async function route() {
  const [section, name] = (location.hash.slice(1) || "bounds/test-set").split("/");
  const view = el("div", {}, el("p.quiet", {}, "Loading…"));
  fill(byId("view"), view);
  scrollTo(0, 0);
  try {
    if (!catalogue) await loadCatalogue();
    byId("picker").value = section === "jobs" ? "jobs" : `${section}/${name}`;
    for (const link of byId("operations").querySelectorAll("a")) {
      link.ariaCurrent = link.hash === `#${section}/${name}` ? "page" : null;
    }
    if (section === "jobs") return await (name ? showJob(view, name) : showJobs(view));
    const entry = Object.hasOwn(catalogue, section) && catalogue[section].find((each) => each.name === name);
    if (!entry) throw { title: "Not found", detail: "Choose an operation from the list." };
    return showOperation(view, section, entry);
  } catch (error) {
    return fill(view, problem(error));
  }
}

function askForKey() {
  byId("key-form").hidden = false;
  byId("key").focus();
}

byId("key-form").onsubmit = (event) => {
  event.preventDefault();
  setKey(byId("key").value);
  byId("key-form").hidden = true;
  route();
};
byId("show-key").onclick = askForKey;
byId("picker").onchange = ({ target }) => (location.hash = target.value);
document.addEventListener("key-needed", askForKey);
addEventListener("hashchange", route);
route();
