// This machine: what the doctor finds, mending it, and where to train without a GPU.

import { $, fill, make, quiet } from "dom.js";
import { ask, isRunning, state } from "api.js";
import { actions, askFirst, button, commandBox } from "widgets.js";
import { plain } from "wording.js";

const isExamining = () => !state.doctor || isRunning(state.doctor) || state.doctor.state === "waiting";
const examination = () => state.doctor?.results[0]?.value;
export const lacksGpu = () => examination()?.device === "cpu";

function showDevice() {
  const found = examination();
  const isBroken = state.doctor?.state === "failed" || found?.findings.some((finding) => finding.severity === "error");
  const hasGpu = found && !lacksGpu();
  $("device").className = isBroken ? "bad" : hasGpu ? "good" : "";
  $("device").textContent = isBroken ? "This machine needs a fix" : !found ? "Looking for a GPU…" : hasGpu ? "The GPU will be used" : "No GPU: using the processor";
  if ($("machine")) fill($("machine"), machineFindings());
}

export const colabOffer = () => make("details.colab", {}, make("summary", {}, "Train on a GPU borrowed from Google (Colab)"),
  quiet("This sends your recordings to your Google Drive, and trains the built-in voice there. It needs a Google account."),
  make("ol", {},
    make("li", {}, "Upload your recordings to Google Drive, and vcprep as you downloaded it."),
    make("li", {}, "Open ", make("a", { href: "https://colab.research.google.com", target: "_blank", rel: "noreferrer" }, "Colab"), ", choose File > Upload notebook, and pick colab.ipynb from vcprep's folder."),
    make("li", {}, "Choose Runtime > Change runtime type > T4 GPU."),
    make("li", {}, "Fill in the form, and choose Runtime > Run all.")));

async function fix() {
  const changes = examination().fixable.map((change) => change.split("\n"));
  const isCommand = (line) => line.includes(" -m pip ");
  const shown = changes.map((lines) => make("p", {}, lines.filter((line) => !isCommand(line)).join(" ")));
  if (await askFirst("vcprep will do this", "Go ahead", shown, quiet("torch is the library that trains. Leave vcprep open until this is done."),
    make("details", {}, make("summary", {}, "The commands"), make("pre", {}, changes.flat().filter(isCommand).join("\n"))))) await watchDoctor({ fix: true });
}

export function machineFindings() {
  const [found, title] = [examination(), make("h2", {}, "This machine")];
  if (isExamining()) {
    const doing = state.doctor?.action === "fix" ? "Mending it. A download can take many minutes." : "Looking at the graphics card, memory and disk…";
    return [title, quiet(doing), make("progress"), state.doctor?.progress && quiet(`${state.doctor.progress.task} ${state.doctor.progress.detail}`)];
  }
  const canFix = found?.fixable.length > 0;
  // Where the button does it, the commands to type are left out, and what the user must do first is not.
  const remedy = (text) => plain(canFix ? text.replace(/(^|\n)Run: [^]*/, "").replace(/, then run: [^]*/, ", then press Fix it.") : text);
  const finding = ({ severity, message, fix: text }) => make("div.entry", {}, make("div.grow", {},
    make(`p.${{ error: "bad", warning: "doubtful" }[severity] ?? ""}`, {}, message), make("p.quiet.lines", {}, remedy(text))));
  return [
    title,
    !found && make("p.bad.lines", {}, state.doctor.error),
    found && [
      found.fixed.map((done) => make("p.good", {}, done)),
      make("p", {}, make("strong", {}, lacksGpu() ? "Training will run on the processor. " : `Training will run on the GPU: ${found.device}.`), lacksGpu() && "That is enough for the built-in voice."),
      found.findings.map(finding),
      state.doctor.action === "fix" && found.note && quiet(found.note),
      !found.findings.length && !lacksGpu() && make("p.good", {}, "Nothing here will slow it down."),
      lacksGpu() && !canFix && colabOffer(),
      make("details", {}, make("summary", {}, "What was found"), make("pre", {}, found.machine)),
    ],
    actions(canFix && make("button.primary", { onclick: fix }, "Fix it"), button("Check again", () => watchDoctor({}))),
    commandBox([canFix ? "vcprep doctor --fix" : "vcprep doctor"]),
  ];
}

export async function watchDoctor(request) {
  state.doctor = await ask("doctor", { body: request });
  showDevice();
  if (isExamining()) setTimeout(watchDoctor, 500);
}
