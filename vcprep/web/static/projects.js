// Making, renaming and deleting projects, and finding their recordings.

import { count, make, quiet, toast } from "dom.js";
import { ask, state } from "api.js";
import { askFirst, button, chooseFolder, field, size } from "widgets.js";

const nameBox = (value) => make("input", { id: "project-name", value, maxlength: 100, spellcheck: "false" });
const slice = (id) => ask(`projects/${id}/jobs`, { body: { action: "slice" } });

/** @param {Found} found */
function whatWasFound({ path, recordings, bytes, folders, is_partial }) {
  return [
    make("p", {}, recordings ? `${is_partial ? "At least " : ""}${count(recordings, "recording")} (${size(bytes)}) in ` : "No recordings were found in ", make("bdi", {}, path)),
    folders.some(([name]) => name) && make("ul", {}, folders.map(([name, number]) => make("li", {}, make("bdi", {}, name || "The folder itself"), `: ${number.toLocaleString("en")}`))),
    recordings > 0 && quiet("All of them will be cut into clips. They are only read, and stay where they are."),
  ];
}

// Resolves to what the chosen folder holds, or to null. A folder that cannot be used is refused, and the choice goes on.
/** @type {(title: string, start?: string) => Promise<Found | null>} */
async function lookForRecordings(title, start) {
  const path = await chooseFolder(title, "Use this folder", start);
  if (!path) return null;
  return ask("found", { query: { path } }).catch(async (error) => ((await askFirst("That folder cannot be used", "Choose another", make("p.lines", {}, error.message))) ? lookForRecordings(title, start) : null));
}

// Resolves to the folder of the open project's recordings, as the user confirms or chooses it, or to null.
export async function locateRecordings() {
  const found = await lookForRecordings("Where are this project's recordings?", state.project.suggested_raw);
  if (found && !found.folders) throw new Error("That folder is a project. Choose the one that holds the recordings.");
  return found && (await askFirst("Use these recordings?", found.recordings ? "Use them" : "Try anyway", whatWasFound(found))) ? found.path : null;
}

export async function openFolder() {
  const found = await lookForRecordings("Choose a folder of recordings, or an earlier project");
  if (!found) return;
  const name = nameBox(found.name);
  if (!found.project && !(await askFirst("Begin a project with these?", found.recordings ? "Begin" : "Try anyway", whatWasFound(found), field("The project's name", name)))) return;
  const { id } = await ask("projects", { body: { folder: found.path, name: name.value } });
  if (!found.project) await slice(id);
  else if (found.folders) toast(`These recordings already have a project: ${found.project}.`);
  location.hash = `${id}/${found.project ? "overview" : "voice"}`;
}

export async function startFromFiles(files, send) {
  const top = files[0][0].split("/")[0];
  const isOneFolder = files.every(([path]) => path.startsWith(`${top}/`));
  const name = nameBox(isOneFolder ? top : "My voice");
  const total = size(files.reduce((sum, [, file]) => sum + file.size, 0));
  if (!(await askFirst("Begin a project with these?", "Begin", make("p", {}, `${count(files.length, "file")} (${total}) will be copied to ${state.home.home}.`), field("The project's name", name)))) return;
  const { id } = await ask("projects", { body: { name: name.value } });
  const arrived = await send(`projects/${id}/recordings`, isOneFolder ? files.map(([path, file]) => [path.slice(top.length + 1), file]) : files);
  if (arrived.length) await slice(id);
  location.hash = `${id}/voice`;
}

async function rename({ id, name }) {
  const box = nameBox(name);
  if ((await askFirst("Rename the project", "Rename", field("Its name, and its folder's", box))) && box.value.trim()) await ask(`projects/${id}/name`, { body: { name: box.value } });
}

async function remove({ id, name, path }) {
  const what = [make("p", {}, `${path} goes to the trash, with its clips, models and conversions. You can restore it from there.`), quiet("Your recordings stay where they are, and so do the copies of files that you dropped here.")];
  if (!(await askFirst(`Delete ${name}?`, "Move to the trash", what))) return;
  await ask(`projects/${id}/delete`, { body: {} });
  toast(`${name} is in the trash.`);
  location.hash = "";
}

/** @param {{id: string, name: string, path: string}} project */
export const projectButtons = (project) => [
  button("Rename", () => rename(project), { "aria-label": `Rename ${project.name}` }),
  button("Delete", () => remove(project), { "aria-label": `Delete ${project.name}` }),
];
