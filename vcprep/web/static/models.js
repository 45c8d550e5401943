// A project's models: how good each is, its checkpoints side by side, and taking it away.

import { card, make, quiet } from "dom.js";
import { playButton } from "player.js";
import { address, inProject } from "api.js";
import { actions, askFirst, button, field, formOf } from "widgets.js";
import { jobButton, startJob } from "job.js";
import { plain } from "wording.js";

const SCORES = [["score", "Overall"], ["likeness", "Likeness"], ["words", "Words"], ["pitch", "Pitch"], ["quality", "Sound"]];
export const download = (path, name, label = "Download") => make("a.button", { href: address(inProject("file"), { path, save_as: name }), download: "" }, label);
export const lastPart = (path) => path.split("/").at(-1);
// Where each trainer is, if the user has said so.
export const trainerPaths = () => formOf("trainer paths", {});
/** @type {(model: Model) => string} */
export const labelOf = (model) => `${model.title}, step ${model.step.toLocaleString("en")}`;
/** @type {(model: Model) => string} */
const verdictOf = (model) => (model.comparison?.checkpoints.some((each) => each.score != null) ? plain(model.comparison.verdict) : "It has not been scored, so only your ears can tell how good it is.");

/** @type {(model: Model) => string} */
const howToUse = ({ trainer, use }) => (trainer === "builtin" ? `${use} Download it to keep it safe, or for someone else to give to vcprep's convert command.` : `To use it elsewhere, make a pack and unzip that. ${use}`);

/** @param {Model} model */
export function checkpointsCard(model) {
  const { checkpoints = [], original } = model.comparison ?? {};
  const compare = (choose) => () => ({ action: "compare", trainer: model.trainer, choose });
  const row = (each) => make(each.chosen ? "tr.chosen" : "tr", {},
    make("td", {}, each.sample && playButton(each.sample, { title: `step ${each.step}`, group: "checkpoints" })),
    make("td", {}, each.step.toLocaleString("en")), SCORES.map(([key]) => make(key === "score" ? "td" : "td.part", {}, each[key] == null ? "–" : (100 * each[key]).toFixed(key === "score" ? 1 : 0))),
    make("td", {}, each.chosen ? make("strong.good", {}, "In use") : each.problem ?? (each.available ? jobButton("Use this", compare(each.step)) : "deleted")));
  const scored = checkpoints.filter((each) => each.available && each.score != null);
  const hasBetter = scored.some((each) => each.score > (checkpoints.find((other) => other.chosen)?.score ?? Infinity));
  return card("Is it good yet?", make("p", { id: "verdict" }, verdictOf(model)),
    checkpoints.length > 0 && [
      quiet("Training saves the voice as it goes. Each row says the same sentence, and switching keeps your place. Scores are out of 100, and only compare these rows."),
      make("div.scrolls", {}, make("table", { id: "checkpoints" },
        make("tr", {}, make("th"), make("th", {}, "Step"), SCORES.map(([key, title]) => make(key === "score" ? "th" : "th.part", {}, title)), make("th")), checkpoints.toReversed().map(row))),
    ],
    actions(original && playButton(original, { label: "Before conversion", group: "checkpoints" }),
      (!checkpoints.length || checkpoints.some((each) => each.available && each.score == null)) && jobButton(scored.length ? "Score the rest" : "Score it", compare(null)),
      hasBetter && jobButton("Use the best again", compare("best"))));
}

/** @param {Model} model */
async function makePack({ trainer }) {
  const consent = make("input", { id: "consent", placeholder: "such as: My own voice. Free for covers." });
  const about = [quiet("A zip with the model, a sample and a card about it. None of your recordings is in it."), field("Whose voice is it, and what have they agreed to?", consent)];
  if (await askFirst("Make a pack to share", "Make it", about)) await startJob({ action: "pack", trainer, trainer_path: trainerPaths()[trainer], consent: consent.value.trim() });
}

/** @param {Project} project */
export function modelsCard({ models, name }) {
  /** @param {Model} model */
  function entry(model) {
    const [sample, isLatest] = [model.comparison?.checkpoints.find((each) => each.chosen)?.sample, model.run === model.trainer];
    return make("div.entry", {}, make("div.grow", {},
      make("p", {}, make("strong", {}, labelOf(model)), !isLatest && [" ", make("span.pill.plain", {}, "earlier")]), make("p", {}, verdictOf(model)), quiet(howToUse(model)),
      actions(sample && playButton(sample, { label: "Hear it", title: labelOf(model), group: "models" }),
        model.pack && download(model.pack, lastPart(model.pack), "Download the pack"),
        isLatest && button(model.pack ? "Pack again" : "Make a pack to share", () => makePack(model)),
        model.file && download(model.file, `${name} - ${model.title}.safetensors`, "Download the model"))));
  }
  return models.length > 0 && card("Models", make("div", { id: "models" }, models.map(entry)));
}
