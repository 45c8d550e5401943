// The start page: a new project, the earlier ones, and this machine.

import { $, card, fill, make, quiet, split } from "dom.js";
import { ask, isRunning, state } from "api.js";
import { actions, button, chooseFolder, commandBox, dropZone } from "widgets.js";
import { JOB_TITLES } from "job.js";

async function openFolder() {
  const folder = await chooseFolder("Choose a folder of recordings, or an earlier project", "Use this folder");
  if (!folder) return;
  const { id, is_new } = await ask("projects", { body: { folder } });
  if (is_new) await ask(`projects/${id}/jobs`, { body: { action: "slice" } });
  location.hash = `${id}/${is_new ? "voice" : "overview"}`;
}

async function startFromFiles(files, send) {
  const top = files[0][0].split("/")[0];
  const isOneFolder = files.every(([name]) => name.startsWith(`${top}/`));
  const { id } = await ask("projects", { body: { name: isOneFolder ? top : top.replace(/\.[^.]*$/, "") } });
  await send(`projects/${id}/recordings`, isOneFolder ? files.map(([name, file]) => [name.slice(top.length + 1), file]) : files);
  await ask(`projects/${id}/jobs`, { body: { action: "slice" } });
  location.hash = `${id}/voice`;
}

const examination = () => state.doctor?.results[0]?.value;

function showDevice() {
  const found = examination();
  const isBroken = state.doctor?.state === "failed" || found?.findings.some((finding) => finding.severity === "error");
  const hasGpu = found && found.device !== "cpu";
  $("device").className = isBroken ? "bad" : hasGpu ? "good" : "";
  $("device").textContent = isBroken ? "This machine needs a fix" : !found ? "Looking for a GPU…" : hasGpu ? "The GPU will be used" : "No GPU: using the processor";
  if ($("machine")) fill($("machine"), machineFindings());
}

function machineFindings() {
  const found = examination();
  const finding = ({ severity, message, fix }) => make("div.entry", {}, make("div.grow", {},
    make(`p.${{ error: "bad", warning: "doubtful" }[severity] ?? ""}`, {}, message), make("p.quiet.lines", {}, fix)));
  if (isRunning(state.doctor) || !state.doctor) return [make("h2", {}, "This machine"), quiet("Looking at the graphics card, memory and disk…"), make("progress")];
  return [
    make("h2", {}, "This machine"),
    !found && make("p.bad.lines", {}, state.doctor.error),
    found && [
      make("p", {}, make("strong", {}, found.device === "cpu" ? "Training will run on the processor. " : `Training will run on the GPU: ${found.device}.`),
        found.device === "cpu" && "That is enough for the built-in voice."),
      found.findings.map(finding),
      !found.findings.length && make("p.good", {}, "Nothing here will slow it down."),
      make("details", {}, make("summary", {}, "What was found"), make("pre", {}, found.machine)),
    ],
    actions(button("Check again", () => watchDoctor({}))),
    commandBox([found?.fixable.length ? "vcprep doctor --fix" : "vcprep doctor"]),
  ];
}

export async function watchDoctor(again) {
  state.doctor = await ask("doctor", { body: again });
  showDevice();
  if (isRunning(state.doctor)) setTimeout(watchDoctor, 500);
}

export function homeScreen() {
  const project = ({ id, name, path, doing }) => make("a.entry", { href: `#${id}/${doing === "train" ? "train" : "overview"}` },
    make("p.grow", {}, make("strong", {}, make("bdi", {}, name)), make("br"), make("span.quiet", {}, path)),
    doing && make("span.pill", {}, JOB_TITLES[doing]));
  return [
    card("Start with your recordings",
      dropZone("Drop podcasts, streams, videos or songs here. Music and other people in them are fine.",
        { multiple: true, label: "Choose files", more: make("button.primary", { onclick: openFolder }, "Choose a folder") }, startFromFiles),
      quiet(`Ten minutes of one voice is good, and half a minute will do to try. Your recordings are never changed, and nothing leaves this computer. Dropped files, of up to ${state.home.upload_limit} each, are copied to ${state.home.home}.`),
      quiet("Clone a voice only with its owner's consent.")),
    split(
      card("Your projects", state.home.projects.length ? make("div.scrolls", {}, state.home.projects.map(project)) : quiet("There are none yet."),
        actions(button("Open one from elsewhere", openFolder))),
      make("section.card", { id: "machine" }, machineFindings())),
  ];
}
