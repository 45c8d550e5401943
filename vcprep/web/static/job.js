// Starting a job, and the card that shows how it goes.

import { $, clock, fill, make, present, quiet } from "dom.js";
import { ask, inProject, isRunning, state } from "api.js";
import { button, commandBox } from "widgets.js";

export const JOB_TITLES = {
  slice: "Preparing the clips", report: "Checking the clips", preview_cleaning: "Trying the cleaning", transcribe: "Transcribing",
  train: "Training", convert: "Converting", export: "Exporting", tidy: "Freeing disk space",
};
const ENDINGS = { done: "done", stopped: "stopped", failed: "that did not work" };
export const dismissed = new Set();

export async function startJob(request) {
  showJob(await ask(inProject("jobs"), { body: request }));
  scrollTo({ top: 0 });
}

export function jobButton(label, request, kind = "") {
  return make(`button.starts.${kind}`, { disabled: isRunning(state.job), onclick: () => startJob(request()) }, label);
}

// The card is made once for each job and state, so that a press on Stop never lands on a button that is being replaced.
/** @param {Job | null} job */
export function showJob(job) {
  const key = job && `${state.id} ${job.number} ${job.state}`;
  state.job = job;
  for (const starter of document.querySelectorAll(".starts")) starter.toggleAttribute("disabled", isRunning(job));
  $("job").hidden = !job || dismissed.has(key);
  if (!job) return;
  if ($("job").dataset.key !== key) {
    Object.assign($("job"), { className: job.state === "failed" ? "card error" : "card" }).dataset.key = key;
    fill($("job"), jobCard(job, key));
  }
  $("job-log").textContent = [...job.messages, ...job.results].map((each) => each.text).join("\n") || "Nothing yet.";
  fill($("job-warnings"), job.messages.filter((message) => message.level === "warning").slice(-3).map((message) => make("p.doubtful.lines", {}, message.text)));
  if (!isRunning(job)) return;
  const { task, done, total, seconds_left: left, detail } = job.progress ?? {};
  $("job-now").textContent = job.state === "stopping" ? "Saving, and stopping…" : !task ? "Getting ready…"
    : present([`${task}: ${Math.floor((100 * done) / (total || 1))}%`, left != null && `about ${clock(left)} left`, detail]).join(" · ");
  if (task && done) $("job-bar").value = done / total;
  else $("job-bar").removeAttribute("value");
}

/** @param {Job} job */
function jobCard(job, key) {
  const stop = async () => showJob(await ask(inProject("stop"), { body: {} }));
  const dismiss = () => (dismissed.add(key), showJob(state.job));
  const outcome = ["export", "tidy", "transcribe"].includes(job.action) && job.results[0];
  return [
    make("div.line", {}, make("strong.grow", { role: "status" }, JOB_TITLES[job.action], !isRunning(job) && `: ${ENDINGS[job.state]}`),
      isRunning(job) ? button("Stop", stop, { disabled: job.state === "stopping" }) : button("Close", dismiss)),
    isRunning(job) && [make("p.quiet", { id: "job-now" }), make("progress", { id: "job-bar", "aria-label": "Progress" })],
    job.state === "stopped" && quiet("What was finished is kept. Start it again to go on from there."),
    job.error && make("p.lines", { role: "alert" }, job.error),
    job.state === "done" && outcome && make("p.quiet.lines", {}, outcome.text),
    make("div", { id: "job-warnings" }),
    make("details", {}, make("summary", {}, "Details"), make("pre.scrolls", { id: "job-log" }), job.details && make("pre.scrolls", {}, job.details), commandBox(job.commands)),
  ];
}
