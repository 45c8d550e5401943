// Whose voice to keep, and whether to clean it.

import { card, count, make, quiet, span, split } from "dom.js";
import { beforeAndAfter } from "player.js";
import { enoughCard, fixesCard, personEntry, uncheckedNote } from "charts.js";
import { state } from "api.js";
import { actions, liveCommand, stepLink } from "widgets.js";
import { isPlanned, jobButton } from "job.js";
import { reviewOf } from "review.js";
import { plain } from "wording.js";

/** @param {Contents} contents */
export function peopleCard(contents) {
  const keep = (voice) => () => ({ action: "slice", voice });
  const hasSpeakers = contents.verdict.speakers.length > 1;
  const folderButtons = [
    hasSpeakers && contents.settings.voice !== "each" && jobButton("These are all one speaker", () => ({ action: "slice", speaker: "voice" })),
    (contents.joined.length > 0 || contents.settings.speaker) && jobButton("Make each folder a speaker", () => ({ action: "slice", speaker: "folders" })),
  ];
  if (!contents.is_checked || !contents.people.length) {
    const why = contents.is_checked ? uncheckedNote(contents.verdict) || quiet("No one was heard.") : quiet("vcprep has not listened to all the clips yet.");
    return card("Who is heard", why,
      actions(!isPlanned("slice") && jobButton("Listen for people", () => ({ action: "report" })), contents.settings.voice && jobButton("Keep everyone again", keep("all")), folderButtons));
  }
  const isAlone = contents.people.length === 1;
  const person = (each, index) => personEntry(each, contents,
    (each.name !== contents.target || contents.settings.voice === "auto") && jobButton("Keep only this voice", keep(each.name), index || contents.target || isAlone || hasSpeakers ? "" : "primary"));
  return card(isAlone ? "One person is heard" : "Whose voice do you want?",
    quiet(isAlone ? "If you hear others in the clips, keep only this voice." : "Listen to each. The others are left out, and you can take any of their clips back."),
    contents.must_choose && make("p.doubtful", {}, "No one clearly speaks most. Choose a voice before you train or export."),
    make("div.scrolls", { id: "people" }, contents.people.map(person)),
    contents.joined.map((folders) => quiet(`${folders.join(", ")} hold the same voice, and are trained as one.`)),
    actions(contents.must_choose && jobButton("Train each as a speaker", keep("each")),
      contents.settings.voice && jobButton("Keep everyone again", keep("all")), folderButtons),
    liveCommand(keep(contents.target ?? contents.people[0].name)));
}

/** @param {Contents} contents */
function cleaningCard(contents) {
  const isOn = contents.settings.clean;
  const request = () => ({ action: "slice", clean: !isOn });
  const preview = state.jobs.findLast((job) => job.action === "preview_cleaning")?.results[0];
  const pairs = isOn ? contents.cleaned : (preview?.value?.pairs ?? []);
  const isWanted = ["music", "noisy", "hum", "reverb", "no-voice"].some((flag) => contents.verdict.flags[flag]);
  return card(isOn ? "Cleaning is on" : "Clean the sound?",
    quiet("Cleaning removes music, noise and hum from behind the voice, reduces the echo of a room, and leaves out what has no voice. Clean clips stay untouched."),
    make("div", { id: "cleaned" }, pairs.map((pair, index) => make("div.entry", {}, make("span.grow.quiet", {}, `Clip ${index + 1}`), beforeAndAfter(pair)))),
    isOn && make("p", {}, `${count(contents.summary.denoised, "clip")} cleaned, and ${span(contents.summary.seconds_no_voice)} with no voice left out.`),
    !isOn && preview && !pairs.length && make("p", {}, preview.text),
    actions(!isOn && !preview && jobButton("Hear it first", () => ({ action: "preview_cleaning" })),
      jobButton(isOn ? "Turn cleaning off" : "Turn cleaning on", request, !isOn && isWanted ? "primary" : "")),
    liveCommand(request));
}

/** @param {Project} project */
export function voiceScreen({ contents }) {
  function showFlag(flag) {
    Object.assign(reviewOf().view, { filter: flag, search: "", page: 0 });
    location.hash = `${state.id}/clips`;
  }
  return [
    split(peopleCard(contents), cleaningCard(contents)),
    split(enoughCard(contents), fixesCard({ ...contents, verdict: { ...contents.verdict, notes: contents.verdict.notes.map(plain) } }, showFlag)),
    actions(stepLink("clips", "Next: review the clips"), make("a", { href: `#${state.id}/train` }, "or go straight to training")),
  ];
}
