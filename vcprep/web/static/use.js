// Converting recordings, and taking a model or an export away.

import { card, fileName, make, quiet, split } from "dom.js";
import { playButton } from "player.js";
import { address, inProject, redraw } from "api.js";
import { actions, button, choice, dropZone, field, formOf, liveCommand, stepLink } from "widgets.js";
import { isPlanned, jobButton, startJob } from "job.js";
import { download, labelOf, lastPart, modelsCard, trainerPaths } from "models.js";
import { peopleCard } from "voice.js";

const PITCHES = [["", "Match the voice"], ["0", "Leave as it is"], ["12", "An octave up"], ["-12", "An octave down"]];
const SOURCES = [["", "A voice alone"], ["song", "Keep the band: it is a song (slow)"]];
const SYSTEMS = [["linux", "Linux, as rented computers have"], ["windows", "Windows"]];

/** @param {Project} project */
function convertCard({ contents, conversions, models }) {
  if (!models.length && !isPlanned("train")) {
    return card("Convert a recording", make("p", {}, "Train a voice first. With the built-in one, a few minutes are enough to hear it."), actions(stepLink("train", "Train")));
  }
  const form = formOf("convert", { model: "", pitch: "", speaker: null, source: "" });
  const chosen = () => models.find((model) => model.run === form.model) ?? models[0];
  const speakersOf = (model) => model?.speakers ?? contents.verdict.speakers.map(({ name }) => name);
  function request(original = null, model = chosen()) {
    const speakers = speakersOf(model);
    return {
      action: "convert", original, model: model?.run, trainer_path: trainerPaths()[model?.trainer], separate: form.source === "song" || null,
      speaker: speakers.length < 2 ? null : speakers.includes(form.speaker) ? form.speaker : speakers[0], transpose: form.pitch ? Number(form.pitch) : null,
    };
  }
  async function take(files, send) {
    for (const { name } of await send(inProject("originals"), files.map(([path, file]) => [lastPart(path), file]))) await startJob(request(name));
  }
  async function convertWithAll(name) {
    for (const model of models) await startJob(request(name, model));
  }
  function entry({ original, results }) {
    const name = lastPart(original);
    const result = ({ label, path }) => make("div.line.result", {}, playButton(path, { title: label, group: original }), make("span.grow", {}, label),
      download(path, `${lastPart(path).slice(0, -4)} (${label}).wav`));
    return make("div.entry", {}, make("div.grow", {}, make("strong", {}, fileName(name)),
      actions(playButton(original, { label: "Original", group: original }), jobButton(results.length ? "Convert as chosen above" : "Convert", () => request(name)),
        models.length > 1 && button("With every model", () => convertWithAll(name), { class: "starts" })),
      results.map(result)));
  }
  return card("Convert a recording",
    dropZone("Drop anyone's speech or singing here, to hear it in this voice.", { multiple: true, label: "Choose files" }, take),
    isPlanned("train") && quiet("It will be converted when the training ends, or when you stop that."),
    models.length > 1 && field("Model", choice(form, "model", models.map((model) => [model.run, labelOf(model)]), { id: "model", onchange: redraw })),
    speakersOf(chosen()).length > 1 && field("Voice", choice(form, "speaker", speakersOf(chosen()).map((name) => [name, name]))),
    field("Pitch", choice(form, "pitch", PITCHES, { id: "pitch" })), field("What is in it", choice(form, "source", SOURCES)),
    make("div", { id: "conversions" }, conversions.map(entry)),
    conversions.length > 0 && quiet("Switch between them while one plays, and it keeps its place."), models.length > 0 && liveCommand(request));
}

/** @param {Project} project */
function exportCard({ exports, choices }) {
  const form = formOf("export", { to: "rvc", card: "", system: "linux" });
  const request = (to = form.to) => ({ action: "export", to, machine: form.card && `${form.card} ${form.system}` });
  const made = ({ to, is_complete }) => make("div.entry", {}, make("span.grow", {}, new Map(choices.formats).get(to) ?? to, !is_complete && [" ", make("span.pill", {}, "not finished")]),
    is_complete ? make("a.button", { href: address(inProject("export"), { to }), download: "" }, "Download as a zip") : !isPlanned("export") && jobButton("Finish it", () => request(to)));
  return card("Export the clips for another program",
    quiet("A folder that it can train on as it is, with the steps to follow. It holds the clips as they are when you export."),
    field("For", choice(form, "to", choices.formats, { id: "format" })),
    field("The graphics card that will train", choice(form, "card", [["", "This computer's, or else a usual rented one"], ...choices.cards.map((name) => [name, name])], { id: "card", onchange: redraw })),
    form.card && field("That computer runs", choice(form, "system", SYSTEMS, { id: "system" })),
    actions(jobButton("Export", request)), make("div", { id: "exports" }, exports.map(made)), liveCommand(request));
}

/** @param {Project} project */
export const useScreen = (project) => split(convertCard(project),
  make("div.stack", {}, modelsCard(project), project.contents.must_choose ? peopleCard(project.contents) : exportCard(project)));
