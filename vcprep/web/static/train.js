// Training, and watching it.

import { $, card, fill, make, quiet, split } from "dom.js";
import { lossChart, runSamples, runSummary } from "charts.js";
import { ask, isRunning, redraw, state } from "api.js";
import { actions, button, choice, chooseFolder, entry, field, formOf, liveCommand, stepLink } from "widgets.js";
import { isPlanned, jobButton } from "job.js";
import { colabOffer, lacksGpu } from "machine.js";
import { peopleCard } from "voice.js";

const TRAINERS = [["builtin", "Built-in: minutes, on any computer"], ["rvc", "RVC"], ["applio", "Applio"], ["so-vits-svc-fork", "so-vits-svc-fork"], ["ddsp-svc", "DDSP-SVC"]];
const LIMITS = [["", "Until it stops improving"], ["1", "1 minute: just to try"], ["5", "5 minutes"], ["15", "15 minutes"], ["60", "1 hour"], ["480", "8 hours"]];
const trainingForm = () => formOf("train", { trainer: "builtin", minutes: "5", path: "", steps: "", start: "on", device: "", preset: "" });
const chosenRun = () => state.project.contents.runs.find((run) => run.trainer === trainingForm().trainer);

function trainingCard() {
  const [form, run] = [trainingForm(), chosenRun()];
  const isOwn = form.trainer === "builtin";
  const request = () => ({
    action: "train", trainer: isOwn ? null : form.trainer, trainer_path: isOwn ? null : form.path, device: form.device, preset: form.preset || null,
    max_minutes: Number(form.minutes) || null, max_steps: Math.round(form.steps) || null, from_scratch: (isOwn && form.start === "anew") || null,
  });
  async function findTrainer() {
    form.path = (await chooseFolder(`Where is ${form.trainer} installed?`, "Use this folder")) ?? form.path;
    redraw();
  }
  const start = jobButton(run ? "Go on training" : "Start training", request, "primary");
  start.disabled = isPlanned("train");
  start.addEventListener("click", () => (form.start = "on")); // or the next press would begin anew again
  return card("Train",
    field("Trainer", choice(form, "trainer", TRAINERS, { id: "trainer", onchange: redraw })),
    quiet(isOwn ? "It needs nothing else, and you can hear it here. Voice changers need one of the others." : "It must be installed already, and wants a GPU and some hours. Voice changers can load its model."),
    !isOwn && field("Its folder", make("span.line", {}, Object.assign(entry(form, "path", { placeholder: "as last time, or found by itself" }), { className: "grow" }), button("Choose", findTrainer))),
    field("For how long", choice(form, "minutes", LIMITS, { id: "minutes" })),
    make("details", { open: Boolean(form.steps || form.device || form.preset) }, make("summary", {}, "More choices"),
      field("Steps in all, earlier runs included", entry(form, "steps", { type: "number", min: 1, placeholder: "as fits this machine" })),
      field("Device", choice(form, "device", [["", "The best one"], ["cpu", "The processor"]])),
      isOwn && field("Model", choice(form, "preset", [["", "As large as suits this computer"], ["cpu", "The smallest, on the processor"]])),
      isOwn && run && field("Start", choice(form, "start", [["on", "Go on from the last checkpoint"], ["anew", "Begin a new model, and keep the old one beside it"]]))),
    actions(start), quiet("The settings are fitted to this computer. You can stop at any time, and go on later."), lacksGpu() && colabOffer(), liveCommand(request));
}

export async function showTraining() {
  if (!$("loss")) return;
  const isTraining = isRunning(state.job) && state.job.action === "train" && (state.job.trainer ?? "builtin") === trainingForm().trainer;
  fill($("loss"), lossChart(chosenRun(), isTraining ? state.job.losses : []));
  const load = isRunning(state.job) && (await ask("load"));
  const gauge = ([label, share]) => share != null && make("label", {}, `${label} ${Math.round(100 * share)}%`, make("progress", { value: share }));
  if ($("load")) fill($("load"), load && [["Processor", load.cpu], ["Memory", load.ram], ["GPU", load.gpu]].map(gauge));
}

/** @param {Project} project */
export function trainScreen({ contents }) {
  const run = chosenRun();
  queueMicrotask(showTraining);
  return [
    contents.must_choose ? peopleCard(contents) : contents.verdict.flags["other-speaker"] > 0 && !contents.settings.voice && make("section.card.warning", {},
      "Some clips seem to hold someone else. ", make("a", { href: `#${state.id}/voice` }, "Choose one voice first.")),
    split(trainingCard(), make("div.stack", {},
      card("Progress", run && !isRunning(state.job) && make("p", {}, runSummary(run)), make("div", { id: "loss" }), make("div.gauges", { id: "load" })),
      card("Latest sample", runSamples(run)))),
    run?.model && actions(stepLink("use", "Next: use the voice")),
  ];
}
