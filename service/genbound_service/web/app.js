// Chooses the view from the address.

import { readAddress } from "./address.js";
import { catalogue, setKey } from "./api.js";
import { el, fill, problem } from "./dom.js";
import { showFiles } from "./files.js";
import { showHome } from "./home.js";
import { showJob } from "./job.js";
import { showJobs } from "./jobs.js";
import { showOperation } from "./operation.js";

const byId = (id) => document.getElementById(id);

async function show(view) {
  const { section, name, state } = readAddress();
  const operations = await catalogue();
  if (!section) return showHome(view, operations, state);
  if (section === "files") return showFiles(view);
  if (section === "jobs") return name ? showJob(view, name) : showJobs(view);
  const entry = operations.find((each) => each.family === section && each.name === name);
  if (!entry) throw { title: "Not found", detail: "There is no such page. Start again from “Questions”." };
  return showOperation(view, entry, state);
}

async function route() {
  const view = el("div", {}, el("p.quiet", {}, "Loading…"));
  fill(byId("view"), view);
  scrollTo(0, 0);
  try {
    await show(view);
    view.querySelector("h1").focus();
  } catch (error) {
    const cutShort = { title: "Broken link", detail: "Part of the address is missing. Copy it again, whole." };
    fill(view, problem(error instanceof SyntaxError ? cutShort : error));
  }
}

function askForKey() {
  // Several calls may fail for one reason, and a late one must not disturb the typing.
  if (byId("key-form").hidden) byId("key").value = "";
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
document.addEventListener("key-needed", askForKey);
addEventListener("hashchange", route);
// A file that is dropped beside its box would replace the page.
for (const kind of ["dragover", "drop"]) {
  addEventListener(kind, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}
route();
