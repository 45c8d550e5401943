// Training, and watching it.

import { $, card, fill, make, quiet, split } from "dom.js";
import { lossChart, runSamples, runSummary } from "charts.js";
import { ask, inProject, isRunning, redraw, state } from "api.js";
import { actions, askFirst, button, choice, chooseFolder, entry, field, formOf, liveCommand, size, stepLink } from "widgets.js";
import { isPlanned, startJob } from "job.js";
import { colabOffer, lacksGpu } from "machine.js";
import { checkpointsCard, trainerPaths } from "models.js";
import { peopleCard } from "voice.js";

const LIMITS = [["", "Until it stops improving"], ["1", "1 minute: just to try"], ["5", "5 minutes"], ["15", "15 minutes"], ["60", "1 hour"], ["480", "8 hours"]];
const lastTrainer = () => state.jobs.findLast((job) => job.action === "train")?.trainer ?? state.project.models[0]?.trainer ?? "builtin";
const trainingForm = () => formOf("train", { trainer: lastTrainer(), minutes: { builtin: "5" }, steps: "", start: "on", device: "", preset: "" });
const chosenRun = () => state.project.contents.runs.find((run) => run.trainer === trainingForm().trainer);

/** @param {Offer} offer */
function agreesToInstall({ title, bytes, source, weights, licence, folder }) {
  const facts = [["Size", `about ${size(bytes)}`], ["From", `${source}, with its own Python and packages`], ["Pretrained voice", weights.join(", ")],
    ["Licence", `${licence}. The terms of the pretrained voice are on its page.`], ["Goes to", folder]];
  return askFirst(`Install ${title} first?`, "Install, and train", facts.map(([what, text]) => make("p", {}, make("strong", {}, `${what}: `), text)),
    quiet("If you have it already, press Cancel and choose its folder."));
}

/** @param {Project} project */
function trainingCard({ choices }, run) {
  const [form, paths] = [trainingForm(), trainerPaths()];
  const { title, is_installable } = choices.trainers.find(({ name }) => name === form.trainer);
  paths[form.trainer] ??= "";
  const isOwn = form.trainer === "builtin";
  const request = () => ({
    action: "train", trainer: isOwn ? null : form.trainer, trainer_path: paths[form.trainer], device: form.device, preset: form.preset || null,
    max_minutes: Number(form.minutes[form.trainer]) || null, max_steps: Math.round(form.steps) || null, from_scratch: (isOwn && form.start === "anew") || null,
  });
  async function findTrainer() {
    paths[form.trainer] = (await chooseFolder(`Where is ${title} installed?`, "Use this folder")) ?? paths[form.trainer];
    redraw();
  }
  async function begin() {
    const offer = is_installable && !paths[form.trainer] && (await ask(inProject("offer"), { query: { trainer: form.trainer } }));
    if (offer && !(await agreesToInstall(offer))) return;
    await startJob({ ...request(), yes: Boolean(offer) || null });
    form.start = "on"; // or the next press would begin anew again
  }
  const start = make("button.starts.primary", { disabled: isPlanned("train"), onclick: begin }, !run ? "Start training" : isOwn && form.start === "anew" ? "Begin a new model" : "Go on training");
  return card("Train",
    field("Trainer", choice(form, "trainer", choices.trainers.map((each) => [each.name, each.title]), { id: "trainer", onchange: redraw })),
    quiet(isOwn ? "It takes minutes, on any computer. Voice changers need one of the others."
      : `It wants a GPU and some hours, and voice changers can load its model. ${is_installable ? "If it is missing, vcprep offers to install it." : "It must be installed already."}`),
    !isOwn && field("Its folder, if you installed it yourself", make("span.line", {}, Object.assign(entry(paths, form.trainer, { placeholder: "as last time, or found by itself" }), { className: "grow" }), button("Choose", findTrainer))),
    field("For how long", choice(form.minutes, form.trainer, LIMITS, { id: "minutes" })),
    make("details", { open: Boolean(form.steps || form.device || form.preset || form.start === "anew") }, make("summary", {}, "More choices"),
      field("Steps in all, earlier runs included", entry(form, "steps", { type: "number", min: 1, placeholder: "no limit" })),
      field("Device", choice(form, "device", [["", "The best one"], ["cpu", "The processor"]])),
      isOwn && field("Model", choice(form, "preset", [["", "As large as suits this computer"], ["cpu", "The smallest, on the processor"]])),
      isOwn && run && field("Start", choice(form, "start", [["on", "Go on from the last checkpoint"], ["anew", "Begin a new model, and keep the old one beside it"]], { id: "start", onchange: redraw }))),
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
export function trainScreen(project) {
  const [{ contents }, run, model] = [project, chosenRun(), project.models.find((each) => each.run === trainingForm().trainer)];
  queueMicrotask(showTraining);
  return [
    contents.must_choose ? peopleCard(contents) : contents.verdict.flags["other-speaker"] > 0 && !contents.settings.voice && make("section.card.warning", {},
      "Some clips seem to hold someone else. ", make("a", { href: `#${state.id}/voice` }, "Choose one voice first.")),
    split(trainingCard(project, run ?? model), make("div.stack", {},
      card("Progress", run && !isRunning(state.job) && make("p", {}, runSummary(run)), make("div", { id: "loss" }), make("div.gauges", { id: "load" })),
      model ? checkpointsCard(model) : card("Is it good yet?", quiet("There is nothing to hear until training has saved a model.")),
      run?.samples.length > 0 && !model?.comparison?.original && card("Latest sample", runSamples(run)))),
    model && actions(stepLink("use", "Next: use the voice")),
  ];
}
