// Which screen is shown, and keeping it in step with the server.

import { $, fill, make, toast } from "dom.js";
import { silence } from "player.js";
import { clipsOf } from "clips.js";
import { ask, inProject, isRunning, state } from "api.js";
import { closeUneventfulJobs, showJobs } from "job.js";
import { homeScreen } from "home.js";
import { watchDoctor } from "machine.js";
import { notices } from "notices.js";
import { overviewScreen, unslicedScreen } from "overview.js";
import { clipsScreen, edits, review, reviewOf, saving, showSaved } from "review.js";
import { voiceScreen } from "voice.js";
import { showTraining, trainScreen } from "train.js";
import { useScreen } from "use.js";

const STATUS_WAIT_MS = 150;
const SCREENS = { overview: ["Overview", overviewScreen], voice: ["Voice", voiceScreen], clips: ["Clips", clipsScreen], train: ["Train", trainScreen], use: ["Use", useScreen] };

function draw() {
  const project = state.project;
  const link = ([step, [label]]) => make("a", { href: `#${state.id}/${step}`, "aria-current": step === state.step && "page" }, label);
  fill($("steps"), state.id && Object.entries(SCREENS).map(link));
  $("title").textContent = state.id ? (project?.name ?? "") : "Turn recordings into a voice";
  document.title = project ? `${project.name} · vcprep` : "vcprep";
  const isReady = project?.contents?.clips.length > 0 && !(isRunning(state.job) && state.job.action === "slice" && !project.contents.people.length);
  fill($("screen"), !state.id ? homeScreen() : !project ? make("progress") : isReady ? SCREENS[state.step][1](project) : unslicedScreen(project));
  fill($("notices"), project && notices(project));
}

// Redrawing would take a field, or an upload's bar, from under the user.
const isBusyHere = () => saving > 0 || state.isSaving || document.querySelector("dialog, .drop progress:not([hidden])") || ($("screen").contains(document.activeElement) && document.activeElement.matches("textarea, input:not([type=file])") && document.hasFocus());

async function pulse() {
  const [id, editsBefore] = [state.id, edits];
  const { id: idNow, jobs, stamp, is_saving, failure } = await ask(inProject("pulse"));
  if (id !== state.id) return;
  if (idNow !== id) return location.replace(`#${idNow}/${state.step}`); // it was renamed
  if (failure) {
    toast(`That was not saved. ${failure}`);
    reviewOf().undo = []; // or Undo would take back an older decision in its place
  }
  if (edits === editsBefore) state.isSaving = is_saving;
  if ((jobs.at(-1)?.number ?? Infinity) >= (state.jobs.at(-1)?.number ?? 0)) showJobs(jobs); // unless one was started meanwhile
  const { job } = state;
  showTraining();
  const now = `${stamp} ${jobs.map((each) => each.number + each.state)}`;
  const isMidway = state.project && isRunning(job) && job.action === "slice";
  if (now === state.stamp || isMidway || (state.project && isBusyHere())) return;
  const project = await ask(`projects/${id}`);
  // The status looks at every file, so a large project is shown without waiting for it.
  const checking = ask(`projects/${id}/status`);
  const status = await Promise.race([checking, new Promise((resolve) => setTimeout(resolve, STATUS_WAIT_MS))]);
  if (id === state.id && edits === editsBefore && !(state.project && isBusyHere())) show(Object.assign(project, { status: status ?? state.project?.status }), now);
  if (status) return;
  project.status = await checking;
  if (state.project !== project) return;
  if (state.step !== "overview") return fill($("notices"), notices(project));
  if (isBusyHere()) state.stamp = "";
  else draw();
}

/** @type {(project: Project, now: string) => void} */
function show(project, now) {
  // After the user's own edits the table is brought up to date where it is, so that no row moves under their keys.
  const approved = new Set(project.approved);
  const clips = (project.contents ? clipsOf(project.contents) : []).map((clip) => ({ ...clip, approved: approved.has(clip.digest) }));
  const isSameTable = review?.node.isConnected && state.stamp === null && clips.length === state.clips.length && clips.every((clip, at) => clip.id === state.clips[at].id);
  Object.assign(state, { project, stamp: now }, isSameTable ? {} : { clips });
  if (!isSameTable) return draw();
  clips.forEach((clip, at) => {
    const old = state.clips[at];
    const differs = ["kept", "text", "text_doubt", "flags", "excluded_because", "approved"].some((key) => String(old[key]) !== String(clip[key]));
    Object.assign(old, clip);
    if (differs) review.table.redraw(old);
  });
  showSaved();
  fill($("notices"), notices(project));
}

async function refreshHome() {
  const home = await ask("home");
  if (state.id || isBusyHere() || JSON.stringify(home) === JSON.stringify(state.home)) return;
  state.home = home;
  draw();
}

function showFailure(error) {
  if (!$("offline").hidden) return;
  state.stamp = "";
  if (error.status !== 410) return fill($("screen"), make("section.card.error.lines", { role: "alert" }, error.message));
  if (!$("toast").textContent) toast(error.message);
  location.replace("#");
}

async function keepPulsing() {
  if (!document.hidden) await (state.id ? pulse() : refreshHome()).catch(showFailure);
  setTimeout(keepPulsing, 700);
}

async function route() {
  const [id, step] = location.hash.slice(1).split("/");
  silence();
  if ((id || null) !== state.id) Object.assign(state, { id: /^\w+$/.test(id) ? id : null, project: null, clips: [], jobs: [] });
  Object.assign(state, { step: Object.hasOwn(SCREENS, step) ? step : "overview", stamp: state.step === "clips" || step === "overview" ? "" : state.stamp });
  if (!state.project) state.stamp = "";
  closeUneventfulJobs();
  if (!state.id) Object.assign(state, { home: await ask("home"), notCopied: [] });
  showJobs(state.jobs);
  draw();
  scrollTo({ top: 0 });
}

(async () => {
  state.home = await ask("home");
  if (state.home.opened && !location.hash) history.replaceState(null, "", `#${state.home.opened}/overview`);
  addEventListener("hashchange", route);
  addEventListener("redraw", draw);
  watchDoctor();
  await route();
  keepPulsing();
})();
