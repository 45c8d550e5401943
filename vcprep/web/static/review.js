// Keeping, excluding and correcting clips. The page changes at once, and the dataset follows.

import { $, card, clock, dock, fileName, fill, make, quiet, span, toast } from "dom.js";
import { play, playing } from "player.js";
import { ClipTable, WHY_OUT, standing } from "clips.js";
import { bySource, extent, standingsLegend, track } from "charts.js";
import { ask, inProject, state } from "api.js";
import { actions, button, commandBox, entry, field, formOf, liveCommand, stepLink } from "widgets.js";
import { jobButton } from "job.js";

const WAVE_S = 60;
const KEYS = [["↑ ↓", "move"], ["Space", "play"], ["X", "exclude"], ["K", "keep"], ["E", "edit the text"], ["U", "undo"]];
export const reviewOf = () => formOf("review", { view: { search: "", filter: "all", key: "source", sign: 1, page: 0 }, undo: [], current: null, command: null });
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
    review.command = (await ask(inProject(path), { body })).command;
  } finally {
    saving--;
    edits++;
    state.stamp = null; // read it all again, which also takes back a change that failed
    showSaved();
  }
}

export function showSaved() {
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
      lead: (clip) => make("button.keep", { onclick: () => this.decide([clip], !clip.kept) }, clip.kept ? "Exclude" : "Keep"),
      text: (clip) => make("button.plain.words", { dir: "auto", title: "Correct the text", onclick: () => this.edit(clip) }, clip.text || make("span.quiet", {}, "Add text")),
      tools: [button("Exclude all shown", all(false)), button("Keep all shown", all(true))],
      focused: (clip) => this.drawWave(clip),
    });
    this.node = make("section.card", { id: "clips" }, this.table.node,
      dock({ id: "wave" }, this.wave, make("div.line", {},
        make("span.quiet.keys.grow", {}, KEYS.map(([key, meaning]) => [make("kbd", {}, key), ` ${meaning}\u2003`])),
        make("span.quiet", { id: "saved", role: "status" }), button("Undo", () => this.undo()))),
      make("div", { id: "last-command" }));
    const first = this.table.byId.get(this.memory.current) ?? this.table.shown[0];
    if (first) this.drawWave(first);
  }

  get current() {
    return this.table.byId.get(this.memory.current);
  }

  onKey(event) {
    const [clip, key] = [this.current, event.key.toLowerCase()];
    const isUndo = key === "u" || (key === "z" && (event.ctrlKey || event.metaKey));
    if (!clip || event.defaultPrevented || event.target.matches("input, select, textarea") || (!isUndo && (event.ctrlKey || event.metaKey || event.altKey))) return;
    if (isUndo) this.undo();
    else if (key === "x" || key === "k") this.decideAndGoOn(clip, key === "k");
    else if (key === "e") this.edit(clip);
    else if (key === " " && !event.target.matches("button, a, summary")) play(clip.path);
    else if (key === "arrowdown" || key === "arrowup") this.table.focus(this.table.shown.includes(clip) ? clip : (this.table.shown[0] ?? clip));
    else return;
    event.preventDefault();
  }

  decideAndGoOn(clip, kept) {
    this.decide([clip], kept);
    const next = this.table.neighbour(clip, 1);
    this.table.focus(next ?? clip);
    if (next && playing) play(next.path); // whoever is listening goes on listening
  }

  decide(clips, kept, { undoable = true } = {}) {
    const changed = clips.filter((clip) => clip.kept !== kept);
    if (!changed.length) return;
    const ids = changed.map((clip) => clip.id);
    for (const clip of changed) Object.assign(clip, { kept, excluded_because: null });
    for (const row of Array.from(this.table.body.rows)) if (ids.includes(row.dataset.id)) this.table.redraw(this.table.byId.get(row.dataset.id));
    if (undoable) this.memory.undo.push({ ids, kept: !kept });
    if (this.current) this.drawWave(this.current);
    save("decisions", { ids, kept });
  }

  // `text` null gives the clip back the text that it had before any correction.
  correct(clip, text, { undoable = true } = {}) {
    if (undoable) this.memory.undo.push({ ids: [clip.id], text: clip.text_from === "user" ? (clip.text ?? "") : null });
    Object.assign(clip, { text, text_from: "user", text_doubt: null, flags: clip.flags.filter((flag) => flag !== "doubtful-text") });
    this.table.redraw(clip);
    save("text", { id: clip.id, text });
  }

  undo() {
    const step = this.memory.undo.pop();
    const clips = step?.ids.map((id) => this.table.byId.get(id)).filter(Boolean) ?? [];
    if (!clips.length) return toast("There is nothing to undo.");
    if ("kept" in step) this.decide(clips, step.kept, { undoable: false });
    else this.correct(clips[0], step.text, { undoable: false });
    this.table.focus(clips[0]);
  }

  edit(clip) {
    this.table.focus(clip);
    let isOver = false;
    const finish = (keeps, accepts) => {
      if (isOver) return;
      isOver = true;
      const text = box.value.trim();
      if (keeps && (text !== (clip.text ?? "") || (accepts && clip.text_doubt))) this.correct(clip, text);
      else this.table.redraw(clip);
    };
    const onkeydown = (event) => {
      if (!["Enter", "Escape"].includes(event.key) || event.isComposing) return;
      event.preventDefault();
      finish(event.key === "Enter", true);
    };
    const box = make("textarea", { rows: 2, dir: "auto", "aria-label": "The clip's text", onkeydown, onblur: () => setTimeout(finish, 0, true) }, clip.text);
    this.table.rowOf(clip).querySelector(".words")?.replaceWith(box, quiet("Enter saves it, and Esc leaves it as it was."));
    box.focus();
    box.setSelectionRange(box.value.length, box.value.length);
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
    if (hadFocus && review.current) review.table.rowOf(review.current)?.focus({ preventScroll: true });
  });
  return [review.node, textCard(contents), actions(stepLink("train", "Next: train"))];
}
