// Starting jobs, and the cards that show how they go.

import { $, clock, fill, make, present, quiet } from "dom.js";
import { ask, inProject, isRunning, state } from "api.js";
import { button, commandBox, formOf } from "widgets.js";
import { locateRecordings } from "projects.js";
import { plain } from "wording.js";

export const JOB_TITLES = {
  slice: "Preparing the clips", report: "Checking the clips", preview_cleaning: "Trying the cleaning", transcribe: "Transcribing",
  train: "Training", convert: "Converting", export: "Exporting", tidy: "Freeing disk space", compare: "Comparing the checkpoints", pack: "Packing",
};
const ENDINGS = { waiting: "waits its turn", done: "done", stopped: "stopped", failed: "that did not work" };
const LISTED_PROBLEMS = 5;
const closed = () => formOf("jobs", { numbers: [] }).numbers;
/** @type {(job: Job) => boolean} */
const isOver = (job) => !isRunning(job) && job.state !== "waiting";
export const isPlanned = (action) => state.jobs.some((job) => job.action === action && !isOver(job));

export async function sliceFromElsewhere() {
  const raw = await locateRecordings();
  if (raw) await startJob({ action: "slice", raw });
}

export async function startJob(request) {
  if (request.action === "slice" && !request.raw && !state.project.raw && !(request.raw = await locateRecordings())) return;
  closeJobs((job) => job.action === request.action || !troubles(job).length);
  showJobs(await ask(inProject("jobs"), { body: request }));
  scrollTo({ top: 0 });
}

// The second click of a double click would start the job again, or land on whatever the first one brought up.
addEventListener("click", (/** @type {any} */ event) => event.detail > 1 && event.target.matches(".starts, #job button") && event.stopPropagation(), { capture: true });

export const jobButton = (label, request, kind = "") => make(`button.starts.${kind}`, { onclick: () => startJob(request()) }, label);

// All that went otherwise than the user would expect, even where the job is done.
/** @type {(job: Job) => string[]} */
function troubles(job) {
  const { problems = [], notes = [] } = ["slice", "convert"].includes(job.action) ? (job.results[0]?.value ?? {}) : {};
  const more = problems.length > LISTED_PROBLEMS && `And ${problems.length - LISTED_PROBLEMS} more files. Overview lists them all.`;
  return present([job.error, problems.slice(0, LISTED_PROBLEMS).map((row) => `${row.source}: ${row.reason}`), more, notes, job.warnings]);
}

/** @param {(job: Job) => boolean} which of those that are over */
function closeJobs(which) {
  closed().push(...state.jobs.filter((job) => isOver(job) && !closed().includes(job.number) && which(job)).map((job) => job.number));
}

export const closeUneventfulJobs = () => closeJobs((job) => job.state === "done" && !troubles(job).length);

// A card is made once for each job and state, so that a press on Stop never lands on a button that is being replaced.
/** @param {Job[]} jobs */
export function showJobs(jobs) {
  Object.assign(state, { jobs, job: jobs.find(isRunning) ?? jobs.findLast(isOver) ?? null });
  const old = new Map([...$("job").children].map((node) => [node.dataset.key, node]));
  const isOldNews = (job) => isOver(job) && job !== jobs.at(-1) && !troubles(job).length;
  const cards = jobs.filter((job) => !closed().includes(job.number) && !isOldNews(job)).map((job) => {
    const key = `${job.number} ${job.state}`;
    const node = old.get(key) ?? make(job.state === "failed" ? "section.card.error" : "section.card", { "data-key": key }, jobCard(job));
    old.delete(key);
    update(node, job);
    return node;
  });
  for (const node of old.values()) node.remove();
  cards.forEach((node, at) => node.isConnected || $("job").insertBefore(node, $("job").children[at] ?? null));
  $("job").hidden = !cards.length;
}

/** @type {(node: any, job: Job) => void} */
function update(node, job) {
  const write = (part, text) => node.querySelector(part).textContent !== text && fill(node.querySelector(part), text);
  if (job.state === "waiting") return;
  write(".log", [...job.messages, ...job.results].map((each) => each.text).join("\n") || "Nothing yet.");
  write(".troubles", troubles(job).filter((text) => text !== job.error).map(plain).join("\n"));
  if (!isRunning(job)) return;
  const { task, done, total, seconds_left: left, detail } = job.progress ?? {};
  write(".now", job.state === "stopping" ? "Saving, and stopping…" : !task ? "Getting ready…"
    : present([`${task}: ${Math.floor((100 * done) / (total || 1))}%`, left != null && `about ${clock(left)} left`, detail]).join(" · "));
  if (task && done) node.querySelector("progress").value = done / total;
  else node.querySelector("progress").removeAttribute("value");
}

/** @param {Job} job */
function jobCard(job) {
  const close = () => (closed().push(job.number), showJobs(state.jobs));
  async function stop() {
    const jobs = await ask(inProject("stop"), { body: { number: job.number } });
    if (job.state === "waiting") closed().push(job.number);
    showJobs(jobs);
  }
  const head = make("div.line", {}, make("strong.grow", { role: "status" }, JOB_TITLES[job.action], job.original && [" ", make("bdi", {}, job.original)], !isRunning(job) && `: ${ENDINGS[job.state]}`),
    isOver(job) ? button("Close", close) : button(isRunning(job) ? "Stop" : "Cancel", stop, { disabled: job.state === "stopping" }));
  if (job.state === "waiting") return head;
  const outcome = ["export", "tidy", "transcribe"].includes(job.action) && job.results[0];
  return [
    head,
    isRunning(job) && [make("p.quiet.now"), make("progress", { "aria-label": "Progress" })],
    job.state === "stopped" && quiet("What was finished is kept. Start it again to go on from there."),
    job.error && make("p.lines", { role: "alert" }, plain(job.error)),
    job.state === "done" && outcome && make("p.quiet.lines", {}, plain(outcome.text)),
    make("p.doubtful.lines.troubles"),
    make("details", {}, make("summary", {}, "Details"), make("pre.scrolls.log"), job.details && make("pre.scrolls", {}, job.details), commandBox(job.commands)),
  ];
}
