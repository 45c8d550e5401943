// Where a project stands, and what takes its disk.

import { capital, card, count, make, quiet, span, split } from "dom.js";
import { whereItWentCard } from "charts.js";
import { address, inProject, isRunning, state } from "api.js";
import { actions, button, commandBox, dropZone, liveCommand, size, stepLink } from "widgets.js";
import { isPlanned, jobButton, sliceFromElsewhere, startJob } from "job.js";
import { projectButtons } from "projects.js";
import { plain } from "wording.js";

const STEP_NAMES = { slice: "Clips", features: "Measurements", text: "Text", report: "Checks", tune: "Settings", train: "Training" };
const STATES = { done: ["good", "Done"], stale: ["doubtful", "Out of date"], damaged: ["bad", "Damaged"], "to do": ["quiet", "To do"] };
const ENOUGH_TO_TRY_S = 25;

async function addRecordings(files, send) {
  if ((await send(inProject("recordings"), files)).length) await startJob({ action: "slice" });
}

const recordingsZone = (words) => dropZone(words, { multiple: true, label: "Choose files" }, addRecordings);

// For a project that has no clips yet, or whose slicing was cut short.
/** @param {Project} project */
export function unslicedScreen(project) {
  if (isPlanned("slice")) return card("Getting the recordings ready", quiet("They are being cut into clips, and vcprep is listening for who speaks. You can close this page; the work goes on."));
  const [request, isEmpty] = [() => ({ action: "slice" }), project.found?.recordings === 0];
  return card("This project has no clips yet",
    make("p", {}, !project.raw ? "Choose the folder of its recordings." : project.found ? `${capital(count(project.found.recordings, "recording"))} in ${project.raw}.` : `Its recordings are in ${project.raw}.`),
    project.dropped && recordingsZone("Drop recordings of this voice here."),
    actions(project.raw && !isEmpty && jobButton("Cut them into clips", request, "primary"), button("Choose another folder", sliceFromElsewhere), projectButtons(project)),
    project.raw && liveCommand(request));
}

/** @param {Project} project */
function nextStep({ status, contents, models }) {
  if (models.length) return status.steps.some((step) => step.name === "train" && step.state === "done") ? stepLink("use", "Use the voice") : stepLink("train", "Go on training");
  if (contents.must_choose || (contents.people.length > 1 && !contents.settings.voice)) return stepLink("voice", "Choose the voice");
  return contents.summary.seconds_kept >= ENOUGH_TO_TRY_S && stepLink("train", "Train");
}

/** @type {(project: Project, step: Step) => Node} */
function stepEntry({ contents }, { name, state: word, detail }) {
  const isShort = name === "slice" && word === "done" && contents.summary.seconds_kept < ENOUGH_TO_TRY_S;
  const [kind, label] = isShort ? ["doubtful", "Too little"] : STATES[word];
  const told = word !== "done" ? plain(detail) : name === "tune" ? "fitted to this computer" : name === "report" ? detail.split(": ")[0] : detail;
  return make("div.entry", {}, make(`span.state.${kind}`, {}, label), make("p.grow", {}, make("strong", {}, STEP_NAMES[name] ?? name), make("br"),
    make("span.quiet", {}, told.replace(/^builtin/, "the built-in voice"), isShort && `. ${span(contents.summary.seconds_kept)} cannot make a voice: add recordings. Half a minute will do to try, and ten minutes is good.`)));
}

/** @param {Project} project */
function diskCard({ status, dropped, found }) {
  const uses = [...status.disk, ...(dropped && found.bytes ? [{ what: "copies of the files that you dropped, beside the project", bytes: found.bytes, can_be_made_again: false }] : [])];
  const total = (some) => some.reduce((sum, use) => sum + use.bytes, 0);
  const [spare, tidy] = [total(uses.filter((use) => use.can_be_made_again)), () => ({ action: "tidy" })];
  const entry = ({ what, bytes, can_be_made_again }) => make("div.entry", {},
    make("p.grow", {}, capital(what), can_be_made_again && [" ", make("span.pill.plain", {}, "can be made again")]), make("span.quiet", {}, size(bytes)));
  return card(`Disk: ${size(total(uses))}`, uses.sort((a, b) => b.bytes - a.bytes).map(entry),
    spare ? [actions(jobButton(`Free ${size(spare)}`, tidy)), quiet("Clips, your decisions, checkpoints and models stay."), liveCommand(tidy)] : quiet("There is nothing to free."));
}

/** @param {Project} project */
export function overviewScreen(project) {
  const { status, contents } = project;
  return [
    !status ? card("Where it stands", quiet("Looking at the recordings and clips. The other screens can be used meanwhile."), make("progress")) : split(
      card("Where it stands", status.in_use && !isRunning(state.job) && make("p.doubtful", {}, "Another vcprep, perhaps in a terminal, is working on this project. You can review its clips meanwhile."),
        status.steps.map((step) => stepEntry(project, step)),
        actions(nextStep(project), make("a.button", { href: address(inProject("report")), target: "_blank" }, "Open the report")), commandBox([project.status_command])),
      diskCard(project)),
    whereItWentCard(contents),
    split(
      !project.suggested_raw && card("More recordings", project.dropped ? recordingsZone("Drop more recordings of this voice here.")
        : project.raw_is_gone ? [quiet(`Its recordings cannot be found${project.raw ? ` in ${project.raw}` : ""}. The clips do not need them.`), actions(button("Choose a folder of recordings", sliceFromElsewhere))]
          : quiet(`Put them in ${project.raw}, and this page will offer to add them.`)),
      card("This project", quiet(project.path), actions(projectButtons(project)))),
  ];
}
