
// Which screen is shown, and keeping it in step with the server.

const SCREENS = { overview: ["Overview", overviewScreen], voice: ["Voice", voiceScreen], clips: ["Clips", clipsScreen], train: ["Train", trainScreen], use: ["Use", useScreen] };
const JOB_TITLES = {
  slice: "Preparing the clips", report: "Checking the clips", preview_cleaning: "Trying the cleaning", transcribe: "Transcribing",
  train: "Training", convert: "Converting", export: "Exporting", tidy: "Freeing disk space",
};
const ENDINGS = { done: "done", stopped: "stopped", failed: "that did not work" };
const dismissed = new Set();

function draw() {
  const project = state.project;
  const link = ([step, [label]]) => make("a", { href: `#${state.id}/${step}`, "aria-current": step === state.step && "page" }, label);
  fill($("steps"), state.id && Object.entries(SCREENS).map(link));
  $("title").textContent = state.id ? (project?.name ?? "") : "Turn recordings into a voice";
  document.title = project ? `${project.name} · vcprep` : "vcprep";
  const isReady = project?.contents?.clips.length > 0 && !(isRunning(state.job) && state.job.action === "slice" && !project.contents.people.length);
  fill($("screen"), !state.id ? homeScreen() : !project ? make("progress") : isReady ? SCREENS[state.step][1](project) : unslicedScreen());
}

// The card is made once for each job and state, so that a press on Stop never lands on a button that is being replaced.
function showJob(job) {
  const key = job && `${state.id} ${job.number} ${job.state}`;
  state.job = job;
  for (const starter of document.querySelectorAll(".starts")) starter.disabled = isRunning(job);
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
  task && done ? ($("job-bar").value = done / total) : $("job-bar").removeAttribute("value");
}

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

// Redrawing would take a field, or an upload's bar, from under the user.
const isBusyHere = () => saving > 0 || state.isSaving || document.querySelector("dialog, .drop progress:not([hidden])") || ($("screen").contains(document.activeElement) && document.activeElement.matches("textarea, input:not([type=file])") && document.hasFocus());

async function pulse() {
  const [id, editsBefore] = [state.id, edits];
  if (!id) return;
  const { job, stamp, is_saving, failure } = await ask(inProject("pulse"));
  if (id !== state.id) return;
  if (failure) toast(`That was not saved. ${failure}`);
  if (edits === editsBefore) state.isSaving = is_saving;
  if (!job || !state.job || job.number >= state.job.number) showJob(job);
  showTraining();
  const now = `${stamp} ${job?.number} ${isRunning(job)}`;
  const isMidway = state.project && isRunning(job) && job.action === "slice";
  if (now === state.stamp || isMidway || (state.project && isBusyHere())) return;
  const project = await ask(`projects/${id}`);
  if (id !== state.id || edits !== editsBefore || (state.project && isBusyHere())) return;
  // After the user's own edits the table is brought up to date where it is, so that no row moves under their keys.
  const clips = project.contents ? clipsOf(project.contents) : [];
  const isSameTable = review?.node.isConnected && state.stamp === null && clips.length === state.clips.length && clips.every((clip, at) => clip.id === state.clips[at].id);
  Object.assign(state, { project, stamp: now }, isSameTable ? {} : { clips });
  if (!isSameTable) return draw();
  clips.forEach((clip, at) => {
    const old = state.clips[at];
    const differs = ["kept", "text", "text_doubt", "flags", "excluded_because"].some((key) => String(old[key]) !== String(clip[key]));
    Object.assign(old, clip);
    if (differs) review.table.redraw(old);
  });
  showSaved();
}

async function keepPulsing() {
  if (!document.hidden) await pulse().catch((error) => $("offline").hidden && fill($("screen"), make("section.card.error.lines", { role: "alert" }, error.message)));
  setTimeout(keepPulsing, 700);
}

async function route() {
  const [id, step] = location.hash.slice(1).split("/");
  silence();
  if ((id || null) !== state.id) Object.assign(state, { id: /^\w+$/.test(id) ? id : null, project: null, clips: [], job: null });
  Object.assign(state, { step: Object.hasOwn(SCREENS, step) ? step : "overview", stamp: state.step === "clips" || step === "overview" ? "" : state.stamp });
  if (!state.project) state.stamp = "";
  if (state.job?.state === "done") dismissed.add($("job").dataset.key);
  if (!state.id) state.home = await ask("home");
  showJob(state.job);
  draw();
  scrollTo({ top: 0 });
}

(async () => {
  state.home = await ask("home");
  if (state.home.opened && !location.hash) history.replaceState(null, "", `#${state.home.opened}/overview`);
  addEventListener("hashchange", route);
  watchDoctor();
  await route();
  keepPulsing();
})();
