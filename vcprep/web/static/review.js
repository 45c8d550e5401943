// Keeping, excluding and correcting clips. The page changes at once, and the dataset follows.

import { $, card, clock, count, dock, fileName, fill, make, quiet, span, toast } from "dom.js";
import { play, playing, silence } from "player.js";
import { ClipTable, WHY_OUT, standing } from "clips.js";
import { bySource, extent, standingsLegend, track } from "charts.js";
import { ask, inProject, isRunning, state } from "api.js";
import { actions, button, commandBox, entry, field, formOf, liveCommand, stepLink } from "widgets.js";
import { jobButton } from "job.js";
import { openEditor } from "mend.js";

const WAVE_S = 60;
const KEYS = [["↑ ↓", "move"], ["Space", "play"], ["X", "exclude"], ["K", "keep"], ["E", "edit the text"], ["M", "mend"], ["U", "undo"]];
export const reviewOf = () => formOf("review", { view: { search: "", filter: "all", key: "flags", sign: -1, page: 0 }, undo: [], drafts: {}, current: null, mended: null, command: null });
const peaks = new Map(); // of the clips that were drawn lately, by their sound
export let saving = 0; // requests under way. Until they are in, what the server has is older than what the page shows.
export let edits = 0; // ever made, so that an answer that was asked for before the latest can be told

async function save(path, body) {
  const review = reviewOf();
  saving++;
  edits++;
  state.isSaving = true; // until the server says otherwise
  showSaved();
  try {
    const answer = await ask(inProject(path), { body });
    review.command = answer.command || review.command;
    return answer;
  } finally {
    saving--;
    edits++;
    state.stamp = null; // read it all again, which also takes back a change that failed
    showSaved();
  }
}

/** @type {(clip: Clip) => boolean} */
const needsReview = (clip) => clip.kept && !clip.approved;

function whatIsLeft() {
  const left = state.clips.filter(needsReview);
  const [doubtful, drafts] = [left.filter((clip) => clip.flags.length).length, state.clips.filter((clip) => clip.digest in reviewOf().drafts).length];
  const found = !left.length ? "Every kept clip has been reviewed."
    : doubtful ? `${count(doubtful, "doubtful clip")} left to review, of ${left.length.toLocaleString("en")} not yet reviewed.` : `${count(left.length, "clip")} not yet reviewed.${state.project.contents.is_checked ? " None has a flag." : ""}`;
  return [found, drafts > 0 && make("span.doubtful", {}, ` ${count(drafts, "text")} not saved yet.`)];
}

export function showSaved() {
  if ($("left")) fill($("left"), whatIsLeft());
  if ($("saved")) $("saved").textContent = saving || state.isSaving ? "Saving…" : `${span(state.clips.reduce((sum, clip) => sum + (clip.kept ? clip.duration : 0), 0))} kept`;
  if ($("last-command")) fill($("last-command"), commandBox([reviewOf().command]));
}

class Review {
  constructor(contents) {
    this.memory = reviewOf();
    this.lengths = new Map(contents.sources);
    this.recordings = bySource(state.clips);
    this.wave = make("div");
    const all = (kept) => () => this.decide(this.table.shown, kept);
    this.table = new ClipTable(contents, state.clips, this.memory.view, {
      leadTitle: "",
      lead: (clip) => make("div.verdicts", {},
        make("button.keep", { onclick: () => this.decide([clip], !clip.kept) }, clip.kept ? "Exclude" : "Keep"),
        clip.kept && (clip.approved ? make("span.quiet.good", {}, "Reviewed") : make("button.keep", { onclick: () => this.decide([clip], true) }, "It is fine"))),
      text: (clip) => (clip.digest in this.memory.drafts ? this.editor(clip)
        : make("button.plain.words", { dir: "auto", title: "Correct the text", onclick: () => this.edit(clip) }, clip.text || make("span.quiet", {}, "Add text"))),
      tools: [button("Exclude all shown", all(false)), button("Keep all shown", all(true))],
      urgency: (clip) => Number(clip.kept) + Number(needsReview(clip)),
      focused: (clip) => this.drawWave(clip),
      changed: (page) => queueMicrotask(() => this.followPage(page)),
      turned: () => this.table.focus(this.table.byId.get(this.table.body.rows[0].dataset.id)),
    });
    this.dock = dock({ id: "wave" }, this.wave, make("div.line", {},
      make("span.quiet.keys.grow", {}, KEYS.map(([key, meaning]) => [make("kbd", {}, key), ` ${meaning}\u2003`])),
      make("span.quiet", { id: "saved", role: "status" }), button("Mend", () => this.current && this.mend(this.current)), button("Undo", () => this.undo())));
    this.node = make("section.card", { id: "clips" }, make("h2", { id: "left", role: "status" }), this.table.node, this.dock, make("div", { id: "last-command" }));
  }

  // The keys act on the marked row, so that is always one of those on the page.
  /** @param {Clip[]} page */
  followPage(page) {
    const clip = page.includes(this.current) ? this.current : page[0];
    if (playing && playing.key !== clip?.path) silence();
    if (clip) return this.table.rowOf(clip) && this.table.markCurrent(this.table.rowOf(clip));
    this.memory.current = null;
    fill(this.wave);
  }

  isInSight(clip) {
    const box = this.table.rowOf(clip)?.getBoundingClientRect();
    return box && box.bottom > 20 && box.top < this.dock.getBoundingClientRect().top - 20;
  }

  get current() {
    return this.table.byId.get(this.memory.current);
  }

  onKey(event) {
    const [clip, key] = [this.current, event.key.toLowerCase()];
    const isUndo = key === "u" || (key === "z" && (event.ctrlKey || event.metaKey));
    if (event.defaultPrevented || event.target.matches("input, select, textarea, dialog *") || (!isUndo && (event.ctrlKey || event.metaKey || event.altKey))) return;
    if (isUndo) this.undo();
    else if (!clip || !["x", "k", "e", "m", " ", "arrowdown", "arrowup"].includes(key) || (key === " " && event.target.matches("button, a, summary"))) return;
    else if ((key === "x" || key === "k") && this.isInSight(clip)) this.decideAndGoOn(clip, key === "k");
    else if (key === "e") this.edit(clip);
    else if (key === "m") this.mend(clip);
    else this.table.focus(clip); // nothing is decided about a clip that was scrolled out of sight
    if (key === " ") play(clip.path);
    event.preventDefault();
  }

  decideAndGoOn(clip, kept) {
    this.decide([clip], kept);
    const next = this.table.neighbour(clip, 1);
    this.table.focus(next ?? clip);
    if (next && playing) play(next.path); // whoever is listening goes on listening
  }

  // A clip that is kept already is only marked as reviewed: a decision would keep it whoever's voice is chosen later.
  /** @type {(clips: Clip[], kept: boolean) => void} */
  decide(clips, kept) {
    const changes = clips.map((clip) => ({ id: clip.id, digest: clip.digest, decides: clip.kept !== kept, approves: kept && !clip.approved, before: { kept: clip.kept, excluded_because: clip.excluded_because, approved: clip.approved } }))
      .filter((change) => change.decides || change.approves);
    if (!changes.length) return;
    this.memory.undo.push({ changes });
    this.apply(changes, ({ before }) => ({ kept, excluded_because: null, approved: kept || before.approved }), kept ? "include" : "exclude", "approve");
  }

  apply(changes, valuesAfter, decision, approval) {
    for (const change of changes) Object.assign(this.table.byId.get(change.id), valuesAfter(change));
    const ids = new Set(changes.map((change) => change.id));
    for (const row of Array.from(this.table.body.rows)) if (ids.has(row.dataset.id)) this.table.redraw(this.table.byId.get(row.dataset.id));
    const [decided, approved] = [changes.filter((change) => change.decides).map((change) => change.id), changes.filter((change) => change.approves).map((change) => change.digest)];
    if (decided.length) save("decisions", { clips: decided, action: decision });
    if (approved.length) save("decisions", { clips: approved, action: approval });
    if (this.current) this.drawWave(this.current);
  }

  // `text` null gives the clip back the text that it had before any correction.
  correct(clip, text) {
    Object.assign(clip, { text, text_from: "user", text_doubt: null, flags: clip.flags.filter((flag) => flag !== "doubtful-text") });
    this.table.redraw(clip);
    save("text", { id: clip.id, text });
  }

  mend(clip) {
    openEditor(clip, async (request) => {
      const { step, clips, notes } = await save("mend", request);
      this.memory.undo.push({ step, id: clip.id });
      this.showMended((clips.find((each) => each.kept) ?? clips[0])?.id, notes);
    });
  }

  // The clips are others now, so the table is drawn anew, and then goes to this one.
  showMended(id, notes) {
    [this.memory.mended, state.stamp] = [id, ""];
    if (notes.length) toast(notes.join(" "));
  }

  // A step has the `changes` of a decision, or one of them and the `text` before a correction, or a mend's number.
  undo() {
    if (this.memory.undo.at(-1)?.step && isRunning(state.job)) return toast("A mend cannot be undone while vcprep is working on this project.");
    const step = this.memory.undo.pop();
    if (!step) return toast("There is nothing to undo.");
    if (step.step) return save("unmend", { step: step.step }).then(({ notes }) => this.showMended(step.id, notes));
    const changes = step.changes.filter(({ id, digest }) => this.table.byId.get(id)?.digest === digest);
    if (changes.length < step.changes.length) toast("Clips that have been cut again since then stay as they are.");
    if (!changes.length) return;
    const first = this.table.byId.get(changes[0].id);
    if ("text" in step) this.correct(first, step.text);
    else this.apply(changes, ({ before }) => before, "undo", "unapprove");
    this.table.focus(first);
  }

  edit(clip) {
    this.memory.drafts[clip.digest] ??= clip.text ?? "";
    this.table.redraw(clip);
    this.table.focus(clip, "textarea");
    this.table.rowOf(clip).querySelector("textarea").setSelectionRange(1e9, 1e9);
  }

  // What is typed stays a draft, through clicks elsewhere and reloads, until it is saved or given up.
  editor(clip) {
    const { drafts } = this.memory;
    const finish = (saves) => {
      const text = drafts[clip.digest].trim();
      delete drafts[clip.digest];
      if (saves && (text !== (clip.text ?? "") || clip.text_doubt)) {
        this.memory.undo.push({ changes: [{ id: clip.id, digest: clip.digest }], text: clip.text_from === "user" ? (clip.text ?? "") : null });
        this.correct(clip, text);
      } else this.table.redraw(clip);
      showSaved();
    };
    const onkeydown = (event) => {
      if (!["Enter", "Escape"].includes(event.key) || event.isComposing) return;
      event.preventDefault();
      finish(event.key === "Enter");
    };
    const box = make("textarea", { rows: 2, dir: "auto", "aria-label": "The clip's text", onkeydown, oninput: () => (drafts[clip.digest] = box.value) }, drafts[clip.digest]);
    queueMicrotask(showSaved);
    return make("div", {}, box, make("div.line.editing", {}, button("Save", () => finish(true)), button("Cancel", () => finish(false)), make("span.quiet", {}, "or Enter, and Esc")));
  }

  // A minute of the recording around a clip, and below it the whole recording.
  async drawWave(clip) {
    this.memory.current = clip.id;
    const [all, length] = [this.recordings.get(clip.source), this.lengths.get(clip.source)];
    const width = Math.min(length, Math.max(1.2 * clip.duration, innerWidth < 700 ? WAVE_S / 2.5 : WAVE_S));
    const from = Math.max(0, Math.min(length - width, clip.start + clip.duration / 2 - width / 2));
    const near = all.filter((each) => each.start < from + width && each.start + each.duration > from);
    if (peaks.size > 2000) peaks.clear();
    const wanted = near.filter((each) => !peaks.has(each.digest));
    if (wanted.length) {
      const found = await ask(inProject("waveform"), { query: wanted.map((each) => ["clip", each.id]) });
      for (const each of wanted) peaks.set(each.digest, found[each.id] ?? []);
      if (this.memory.current !== clip.id) return;
    }
    const loudest = extent(near.flatMap((each) => peaks.get(each.digest) ?? []))[1];
    const piece = (each) => {
      const own = peaks.get(each.digest) ?? [];
      const edge = (sign) => own.map((peak, at) => `${at},${(sign * Math.max(1, (50 * peak) / loudest)).toFixed(1)}`);
      const why = each.kept ? ["kept", ...each.flags].join(", ") : WHY_OUT[standing(each)];
      const style = `left: ${(100 * (each.start - from)) / width}%; width: ${(100 * each.duration) / width}%`;
      return make(each === clip ? "button.current" : "button", { style, tabindex: -1, title: `${clock(each.start)}: ${why}`, onclick: () => (this.table.focus(each), play(each.path)) },
        make(`svg.${standing(each)}`, { viewBox: `0 -50 ${own.length} 100`, preserveAspectRatio: "none" }, make("polyline", { points: [...edge(1), ...edge(-1).reverse()].join(" ") })), make("span", {}, why));
    };
    const whole = this.whole?.key === `${clip.source} ${edits}` ? this.whole : { key: `${clip.source} ${edits}`, node: track(all, length, (each) => this.table.focus(each)) };
    this.whole = whole;
    fill(this.wave, make("div.line.quiet", {}, make("span.grow", {}, fileName(clip.source)), `${clock(from)} to ${clock(from + width)} of ${clock(length)}`),
      make("div.wave", {}, near.map(piece)), whole.node, standingsLegend());
  }
}

/** @param {Contents} contents */
function textCard(contents) {
  const form = formOf("text", { language: "" });
  const transcribe = () => ({ action: "transcribe", language: form.language.trim() });
  const recut = () => ({ action: "slice", sentences: !contents.settings.sentences });
  return card("Text, for text to speech",
    quiet("Voice conversion needs none. For GPT-SoVITS, Piper or F5-TTS, vcprep writes down what each clip says; your own subtitles and corrections come first."),
    field("Language, such as en or ja", entry(form, "language", { placeholder: "found from the speech" })),
    actions(jobButton("Transcribe the clips", transcribe), jobButton(contents.settings.sentences ? "Cut at any pause again" : "Cut where sentences end", recut)),
    liveCommand(transcribe));
}

export let review = null;
addEventListener("keydown", (event) => review?.node.isConnected && review.onKey(event));

/** @param {Project} project */
export function clipsScreen({ contents }) {
  const hadFocus = review?.table.body.contains(document.activeElement);
  review = new Review(contents);
  queueMicrotask(() => {
    showSaved();
    const mended = review.table.byId.get(review.memory.mended);
    review.memory.mended = null;
    if (mended) review.table.focus(mended);
    else if (hadFocus && review.current) review.table.rowOf(review.current)?.focus({ preventScroll: true });
  });
  return [review.node, textCard(contents), actions(stepLink("train", "Next: train"))];
}
