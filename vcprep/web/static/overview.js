// Where a project stands, and what takes its disk.

import { capital, card, make, quiet, split } from "dom.js";
import { whereItWentCard } from "charts.js";
import { inProject, isRunning, state } from "api.js";
import { actions, button, chooseFolder, commandBox, dropZone, liveCommand, size, stepLink } from "widgets.js";
import { jobButton, startJob } from "job.js";

const STEP_NAMES = { slice: "Clips", features: "Features", text: "Text", report: "Checks", tune: "Settings", train: "Training" };

async function sliceFromElsewhere() {
  const raw = await chooseFolder("Where are this project's recordings?", "Use this folder");
  if (raw) await startJob({ action: "slice", raw });
}

// For a project that has no clips yet, or whose slicing was cut short.
export function unslicedScreen() {
  if (isRunning(state.job)) return card("Getting the recordings ready", quiet("They are being cut into clips, and vcprep is listening for who speaks. You can close this page; the work goes on."));
  const request = () => ({ action: "slice" });
  return card("This project has no clips yet", make("p", {}, state.project.raw ? `Its recordings are in ${state.project.raw}.` : "Choose the folder of its recordings."),
    actions(state.project.raw && jobButton("Cut them into clips", request, "primary"), button("Choose another folder", sliceFromElsewhere)), liveCommand(request));
}

/** @param {Project} project */
function nextStep({ status, contents, raw }) {
  const [slicing, training] = ["slice", "train"].map((name) => status.steps.find((step) => step.name === name));
  if (["stale", "damaged"].includes(slicing.state)) {
    const request = () => ({ action: "slice", rebuild_missing: slicing.state === "damaged" || null });
    return raw ? jobButton("Bring the clips up to date", request, "primary") : button("Find the recordings", sliceFromElsewhere);
  }
  if (contents.runs.length) return training.state === "done" ? stepLink("use", "Use the voice") : stepLink("train", "Go on training");
  return contents.must_choose || (contents.people.length > 1 && !contents.settings.voice) ? stepLink("voice", "Choose the voice") : stepLink("train", "Train");
}

async function addRecordings(files, send) {
  await send(inProject("recordings"), files);
  await startJob({ action: "slice" });
}

/** @param {Project} project */
export function overviewScreen(project) {
  const { status, contents } = project;
  const step = ({ name, state: word, detail }) => make("div.entry", {},
    make(`span.state.${{ done: "good", stale: "doubtful", damaged: "bad" }[word] ?? "quiet"}`, {}, capital(word)),
    make("p.grow", {}, make("strong", {}, STEP_NAMES[name] ?? name), make("br"), make("span.quiet", {}, detail)));
  const spare = status.disk.filter((use) => use.can_be_made_again).reduce((sum, use) => sum + use.bytes, 0);
  const use = ({ what, bytes, can_be_made_again }) => make("div.entry", {},
    make("p.grow", {}, capital(what), can_be_made_again && [" ", make("span.pill.plain", {}, "can be made again")]), make("span.quiet", {}, size(bytes)));
  const tidy = () => ({ action: "tidy" });
  return [
    split(
      card("Where it stands", status.in_use && !isRunning(state.job) && make("p.doubtful", {}, "Another vcprep, perhaps in a terminal, is working on this project. You can review its clips meanwhile."),
        status.steps.map(step), actions(nextStep(project)), commandBox([project.status_command])),
      card(`Disk: ${size(status.bytes)}`, status.disk.map(use),
        spare ? [actions(jobButton(`Free ${size(spare)}`, tidy)), quiet("Clips, your decisions, checkpoints and models stay."), liveCommand(tidy)] : quiet("There is nothing to free."))),
    whereItWentCard(contents),
    project.dropped ? card("More recordings", dropZone("Drop more recordings of this voice here.", { multiple: true, label: "Choose files" }, addRecordings))
      : project.raw_is_gone ? actions(button("Add recordings from a folder", sliceFromElsewhere))
        : quiet(`To add recordings, put them in ${project.raw}, and come back to this page.`),
  ];
}
