// Parts that several screens use.

import { count, fill, make, present, quiet, toast } from "dom.js";
import { ask, inProject, redraw, state, upload } from "api.js";

export const button = (label, onclick, attributes = {}) => make("button", { onclick, ...attributes }, label);
export const actions = (...children) => make("div.actions", {}, children);
export const field = (label, control) => make("label.field", {}, make("span", {}, label), control);
export const stepLink = (step, label) => make("a.button.primary", { href: `#${state.id}/${step}` }, label);

export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${+(bytes / 1024 ** power).toPrecision(3)} ${["bytes", "kB", "MB", "GB", "TB"][power]}`;
}

// What is typed or chosen outlasts the redrawing of its screen, and a reload.
const forms = JSON.parse(sessionStorage.getItem("forms") ?? "{}");
export const formOf = (name, defaults) => (forms[`${state.id} ${name}`] ??= defaults);
addEventListener("pagehide", () => sessionStorage.setItem("forms", JSON.stringify(forms)));

export function choice(form, key, options, attributes = {}) {
  const select = make("select", attributes, options.map(([value, label]) => make("option", { value, selected: value === form[key] }, label)));
  select.addEventListener("input", () => (form[key] = select.value));
  return select;
}

export function entry(form, key, attributes = {}) {
  const input = make("input", { value: form[key], spellcheck: "false", ...attributes });
  input.addEventListener("input", () => (form[key] = input.value));
  return input;
}

export function commandBox(commands) {
  const text = present(commands).join("\n");
  const copy = () => navigator.clipboard.writeText(text).then(() => toast("Copied."));
  return text && make("div.command", {}, make("pre", { title: "The same in a terminal" }, text), button("Copy", copy, { "aria-label": "Copy the command" }));
}

// The command for whatever `request()` gives. It follows the inputs of the card that it is in.
export function liveCommand(request) {
  const box = make("div");
  let latest = 0;
  async function update() {
    const number = ++latest;
    const { commands } = await ask(inProject("jobs"), { body: { ...request(), only_show: true } });
    if (number === latest) fill(box, commandBox(commands));
  }
  update();
  queueMicrotask(() => box.closest(".card")?.addEventListener("input", update));
  return box;
}

// Resolves to whether the user went ahead. Enter in a field does that too.
export function askFirst(title, confirmation, ...children) {
  return new Promise((resolve) => {
    const dialog = make("dialog.card", {
      "aria-label": title,
      onclose: () => (dialog.remove(), resolve(dialog.returnValue === "yes")),
      onkeydown: (event) => event.key === "Enter" && !event.isComposing && event.target.matches("input") && (event.preventDefault(), dialog.close("yes")),
    }, make("h2", {}, title), children, actions(make("button.primary", { onclick: () => dialog.close("yes") }, confirmation), button("Cancel", () => dialog.close(), { autofocus: true })));
    document.body.append(dialog);
    dialog.showModal();
    dialog.querySelector("input")?.select();
    dialog.querySelector("input")?.focus();
  });
}

// Resolves to the path of a folder on the machine that vcprep runs on, or to null.
export function chooseFolder(title, confirmation, start = "") {
  return new Promise((resolve) => {
    let chosen = null;
    const path = make("input.grow", { id: "folder-path", "aria-label": "The folder's path", spellcheck: "false", onkeydown: (event) => event.key === "Enter" && open(path.value) });
    const [list, note, places] = [make("div.scrolls"), quiet(), make("span.line")];
    async function open(wanted) {
      const typed = path.value;
      const found = await ask("folders", { query: { path: wanted } }).catch((error) => void (note.textContent = error.message));
      if (!found) return;
      if (path.value === typed) path.value = found.path;
      fill(list, found.parent && button("↑ Up", () => open(found.parent)), found.folders.map((folder) => button(folder.name, () => open(folder.path))));
      fill(places, found.places.map((place, index) => button(index ? place : "Home", () => open(place))));
      note.textContent = found.is_dataset ? "This is a vcprep project." : `${count(found.recordings, "recording")} here${found.folders.length ? ", and folders that may hold more" : ""}.`;
    }
    const take = () => ((chosen = path.value), dialog.close());
    const dialog = make("dialog.card", { "aria-label": title, onclose: () => (dialog.remove(), resolve(chosen)) },
      make("h2", {}, title), make("div.line", {}, path, places), list, note,
      actions(make("button.primary", { onclick: take }, confirmation), button("Cancel", () => dialog.close())));
    document.body.append(dialog);
    dialog.showModal();
    open(start);
  });
}

async function filesUnder(item) {
  if (item.isFile) return [[item.fullPath.slice(1), await new Promise((resolve, reject) => item.file(resolve, reject))]];
  const [reader, found] = [item.createReader(), []];
  for (let batch; (batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length;) {
    for (const each of batch) if (!each.name.startsWith(".")) found.push(...(await filesUnder(each)));
  }
  return found;
}

// `take(files, send)` gets [name, file] pairs, and `send(path, files)`, which uploads them and shows how far it is.
// That resolves to the answers for those that arrived. The others are named in `state.notCopied`.
export function dropZone(words, { multiple = false, label, more = null }, take) {
  const bar = make("progress", { hidden: true, "aria-label": "Copying" });
  async function send(path, files) {
    const [answers, stay] = [[], (event) => event.preventDefault()];
    let done = 0;
    state.notCopied = [];
    Object.assign(bar, { hidden: false, max: files.reduce((sum, [, file]) => sum + file.size, 1) });
    addEventListener("beforeunload", stay);
    try {
      for (const [name, file] of files) {
        const fail = (why) => state.notCopied.push(`${name}: ${why}`);
        if (file.size > state.home.most_upload_bytes) fail(`It is over ${size(state.home.most_upload_bytes)}. Begin a project with Choose a folder, which copies nothing.`);
        else await upload(path, name, file, (bytes) => (bar.value = done + bytes)).then((answer) => answers.push(answer), (error) => fail(error.message));
        done += file.size;
      }
    } finally {
      bar.hidden = true;
      removeEventListener("beforeunload", stay);
      if (state.notCopied.length) redraw();
    }
    return answers;
  }
  const named = (files) => [...files].map((file) => [file.name, file]);
  const picker = make("input", { type: "file", multiple, hidden: true, onchange: () => picker.files.length && take(named(picker.files), send).finally(() => (picker.value = "")) });
  async function ondrop(event) {
    zone.classList.remove("over");
    const [items, plain] = [[...event.dataTransfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean), named(event.dataTransfer.files)];
    const files = items.length ? (await Promise.all(items.map(filesUnder))).flat() : plain;
    if (files.length) await take(files, send);
  }
  const zone = make("div.drop", { ondrop, ondragover: () => zone.classList.add("over"), ondragleave: () => zone.classList.remove("over") },
    make("p", {}, words), actions(more, make(more ? "button" : "button.primary", { onclick: () => picker.click() }, label)), picker, bar);
  return zone;
}

// A file that misses its mark must not replace the page.
for (const kind of ["dragover", "drop"]) addEventListener(kind, (event) => event.preventDefault());
