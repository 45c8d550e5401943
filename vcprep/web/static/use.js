// Converting a recording, and taking the model or an export away.

import { card, fileName, make, quiet, split } from "dom.js";
import { beforeAndAfter } from "player.js";
import { runSummary } from "charts.js";
import { address, inProject } from "api.js";
import { actions, choice, dropZone, field, formOf, liveCommand, stepLink } from "widgets.js";
import { jobButton, startJob } from "job.js";
import { peopleCard } from "voice.js";

/** @type {[name: string, label: string][]} */
const EXPORTS = [
  ["rvc", "RVC"], ["applio", "Applio"], ["so-vits-svc-fork", "so-vits-svc-fork"], ["ddsp-svc", "DDSP-SVC"],
  ["gpt-sovits", "GPT-SoVITS"], ["piper", "Piper"], ["f5-tts", "F5-TTS"], ["ljspeech", "LJ Speech layout"],
  ["audiofolder", "Hugging Face audiofolder"], ["lhotse", "Lhotse"],
];
const PITCHES = [["", "Match the voice"], ["0", "Leave as it is"], ["12", "An octave up"], ["-12", "An octave down"]];
const lastPart = (path) => path.split("/").at(-1);
const download = (path, name, label = "Download") => make("a.button", { href: address(inProject("file"), { path, save_as: name }), download: "" }, label);

/** @param {Project} project */
function convertCard({ contents, conversions }) {
  if (!contents.runs.some((run) => run.trainer === "builtin" && run.model_file)) {
    return card("Convert a recording", make("p", {}, "Train the built-in voice first. A few minutes are enough to hear it."), actions(stepLink("train", "Train")));
  }
  const speakers = contents.verdict.speakers.map(({ name }) => [name, name]);
  const form = formOf("convert", { pitch: "", speaker: speakers.length > 1 ? speakers[0][0] : null, original: null });
  const request = (original = form.original) => ({ action: "convert", original, speaker: form.speaker, transpose: form.pitch ? Number(form.pitch) : null });
  async function take(files, send) {
    if (files.length > 1) throw new Error("Drop one recording at a time.");
    for (const { name } of await send(inProject("originals"), [[lastPart(files[0][0]), files[0][1]]])) await startJob(request((form.original = name)));
  }
  const result = (pair) => make("div.entry", {}, make("div.grow", {}, fileName(lastPart(pair[0])),
    actions(beforeAndAfter(pair, ["Original", "Converted"]), download(pair[1], `${lastPart(pair[1]).slice(0, -4)} (converted).wav`), jobButton("Convert again", () => request(lastPart(pair[0]))))));
  return card("Convert a recording",
    dropZone("Drop anyone's speech or singing here, to hear it in this voice.", { label: "Choose a file" }, take),
    speakers.length > 1 && field("Voice", choice(form, "speaker", speakers)), field("Pitch", choice(form, "pitch", PITCHES)),
    make("div", { id: "conversions" }, conversions.map(result)),
    conversions.length > 0 && quiet("Switch between Original and Converted while one plays, and it keeps its place."), liveCommand(request));
}

/** @param {Project} project */
function modelsCard({ contents, name }) {
  const model = (run) => make("div.entry", {}, make("p.grow", {}, runSummary(run), !run.model_file && [make("br"), make("span.quiet", {}, run.model)]),
    run.model_file && download(run.model_file, run.trainer === "builtin" ? `${name}.safetensors` : lastPart(run.model_file), "Download the model"));
  const finished = contents.runs.filter((run) => run.model);
  return finished.length > 0 && card("Models", finished.map(model));
}

/** @param {Project} project */
function exportCard({ exports }) {
  const form = formOf("export", { to: "rvc" });
  const request = () => ({ action: "export", to: form.to });
  const made = (to) => make("div.entry", {}, make("span.grow", {}, new Map(EXPORTS).get(to) ?? to),
    make("a.button", { href: address(inProject("export"), { to }), download: "" }, "Download as a zip"));
  return card("Export for another program",
    quiet("A folder that it can use as it is, with the steps to follow. It holds the clips as they are when you export."),
    field("For", choice(form, "to", EXPORTS, { id: "format" })), actions(jobButton("Export", request)), make("div", { id: "exports" }, exports.map(made)), liveCommand(request));
}

export const useScreen = (project) => split(convertCard(project),
  make("div.stack", {}, modelsCard(project), project.contents.must_choose ? peopleCard(project.contents) : exportCard(project)));
