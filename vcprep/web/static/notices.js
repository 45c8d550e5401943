// What stands in a project's way, whichever screen is open. Each notice comes with a way on.

import { capital, make, present } from "dom.js";
import { ask, inProject, redraw, state } from "api.js";
import { button, stepLink } from "widgets.js";
import { JOB_TITLES, isPlanned, jobButton, sliceFromElsewhere } from "job.js";
import { plain } from "wording.js";

const SCREEN_OF = { train: "train", compare: "train", convert: "use", export: "use", pack: "use", transcribe: "clips" };
const notice = (text, ...buttons) => make("section.card.warning.line.notice", {}, make("p.grow.lines", {}, text), buttons);

/** @param {Project} project */
function cutOff(project) {
  const step = SCREEN_OF[project.cut_off[0]];
  const close = () => ask(inProject("acknowledge"), { body: {} });
  const what = [...new Set(project.cut_off)].map((action) => JOB_TITLES[action]?.toLowerCase()).join(" and ");
  return notice(`${capital(what)} did not finish, because vcprep was closed or the computer went off. What you see is what had been saved by then.`,
    step && step !== state.step && stepLink(step, "Go on from there"), button("Close", close));
}

/** @param {Project} project */
function clipsNotice(project) {
  const [{ state: word, detail }, { contents, suggested_raw }] = [project.status.steps.find((step) => step.name === "slice"), project];
  if (suggested_raw && ["overview", "voice"].includes(state.step)) {
    return notice(`This project was copied or moved. Are its recordings those in ${suggested_raw}?`,
      jobButton("Yes, use them", () => ({ action: "slice", raw: suggested_raw }), "primary"), button("Choose another folder", sliceFromElsewhere));
  }
  if (word === "stale" || word === "damaged") {
    return notice(`The clips are not up to date: ${plain(detail.split("; ").at(-1))}.`, jobButton("Bring the clips up to date", () => ({ action: "slice", rebuild_missing: word === "damaged" || null }), "primary"));
  }
  if (!contents.is_checked) return !isPlanned("report") && !isPlanned("train") && notice("Some clips have not been checked for noise, music and other people.", jobButton("Check the clips", () => ({ action: "report" }), "primary"));
  return word === "to do" && !contents.must_choose && notice("No clip is kept.", contents.settings.voice && jobButton("Keep everyone", () => ({ action: "slice", voice: "all" })), state.step !== "clips" && stepLink("clips", "Take clips back"));
}

/** @param {Project} project */
export function notices(project) {
  const forget = () => ((state.notCopied = []), redraw());
  return present([
    state.notCopied.length > 0 && notice(["Not copied:", ...state.notCopied.slice(0, 10), ...(state.notCopied.length > 10 ? [`And ${state.notCopied.length - 10} more.`] : [])].join("\n"), button("Close", forget)),
    project.cut_off.length > 0 && cutOff(project),
    project.contents.clips.length > 0 && project.status && !isPlanned("slice") && clipsNotice(project),
  ]);
}
