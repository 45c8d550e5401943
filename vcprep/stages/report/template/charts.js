// The verdict, timelines and plots.

import { capital, card, clock, count, fill, make, paginate, quiet, span } from "dom.js";
import { beforeAndAfter, playButton } from "player.js";
import { WHY_OUT, standing } from "clips.js";

const legend = (pairs, lead) => make("p.legend", {}, lead, pairs.map(([kind, label]) => make("span", {}, make(`i.${kind}`), label)));
export const standingsLegend = () => legend([["kept", "kept"], ["flagged", "kept, with a flag"], ...Object.entries(WHY_OUT), ["silence", "pause"]]);
export const extent = (values) => values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);

/** @param {Contents} contents */
export function enoughCard({ verdict, is_checked }, ...more) {
  const pitch = ({ low_hz, high_hz, low_note, high_note }) => make("span.quiet", {}, `Pitch: ${low_hz} to ${high_hz} Hz (${low_note} to ${high_note})`);
  const amount = (speaker) => make("p", {},
    make("strong.figure", {}, span(speaker.seconds)), " ", make("bdi", {}, speaker.name), make("br"),
    is_checked && speaker.sound_seconds < speaker.seconds && `${span(speaker.sound_seconds)} of it has no fault. `,
    !is_checked ? make("span.quiet", {}, "Not checked yet") : make(speaker.sound_seconds >= 300 ? "span.good" : "span.doubtful", {}, capital(speaker.verdict)),
    speaker.pitch_range && [make("br"), pitch(speaker.pitch_range)]);
  return card("Is there enough?", make("div.scrolls", {}, verdict.speakers.slice(0, 200).map(amount)), more);
}

/** @type {(verdict: Verdict) => Node[]} */
export const uncheckedNote = ({ unchecked }) => unchecked && [
  quiet("Music, echo and other people were not listened for: the models that hear them could not be downloaded. Check the connection."),
  make("details", {}, make("summary", {}, "Why, and how to fetch them by hand"), make("p.quiet.lines", {}, unchecked)),
];

/** @param {Contents} contents */
export function fixesCard({ verdict, is_checked }, showFlag, ...more) {
  const fix = ({ problem, remedy, flag }) => make("div.entry", {},
    make("p.grow", {}, problem, make("br"), make("span.quiet", {}, remedy)),
    flag && make("button", { "data-show": flag, "aria-label": `Show the ${flag} clips`, onclick: () => showFlag(flag) }, "Show"));
  return card("Most worth fixing",
    verdict.fixes.map(fix),
    !is_checked ? quiet("Not all the clips have been checked yet.") : !verdict.fixes.length && make("p.good", {}, `No doubtful clips${verdict.unchecked ? ", as far as was checked" : ""}.`),
    verdict.notes.map((note) => quiet(note)), uncheckedNote(verdict), more);
}

export function personEntry(person, contents, ...more) {
  return make("div.entry", {},
    playButton(person.path, { key: `person ${person.name}`, title: `a sample of ${person.name}`, from: person.start, to: person.end }),
    make("p.grow", {}, make("strong", {}, make("bdi", {}, person.name)), person.name === contents.target && make("span.good", {}, " kept"),
      make("br"), make("span.quiet", {}, `speaks for ${span(person.seconds)}`)), more);
}

/** @param {Contents} contents */
export function whereItWentCard({ summary }) {
  /** @type {[kind: string, label: string, seconds: number][]} */
  const shares = [
    ["kept", "kept", summary.seconds_kept], ["excluded", "excluded", summary.seconds_excluded],
    ["others", "of other people", Object.values(summary.others).reduce((a, b) => a + b, 0)], ["voiceless", "with no voice", summary.seconds_no_voice],
    ["unselected", "repeated, too short or not among the best", Object.values(summary.unselected).reduce((a, b) => a + b, 0)],
    ["silence", "pauses and noise", summary.seconds_silence], ["lost", "in files with no clips", summary.seconds_left_out],
  ];
  const parts = shares.filter(([, , seconds]) => seconds);
  const [problems, nav] = [make("div", { id: "problems" }), make("nav.line", { "aria-label": "Pages of files with problems" })];
  paginate(nav, summary.problems, 20, (page) => fill(problems, page.map((row) => make("div.entry", {},
    make("p.grow", {}, make("bdi", {}, row.source), make("br"), make("span.quiet", {}, row.reason)), make("span.pill", {}, row.status)))));
  return card("Where the audio went",
    make("div.share", { "aria-hidden": "true" }, parts.map(([kind, , seconds]) => make(`span.${kind}`, { style: `flex-grow: ${100 * seconds}` }))),
    legend(parts.map(([kind, label, seconds]) => [kind, `${span(seconds)} ${label}`]), make("span", {}, `${span(summary.seconds_in)} in, from ${count(summary.files, "file")}:`)),
    summary.notes.map((note) => quiet(note)), problems, nav,
    summary.all_problems > summary.problems.length && quiet(`These are the first of ${summary.all_problems.toLocaleString("en")}; sources.jsonl has them all.`));
}

/** @param {Clip[]} clips */
export function bySource(clips) {
  const groups = new Map();
  for (const clip of clips) {
    if (!groups.has(clip.source)) groups.set(clip.source, []);
    groups.get(clip.source).push(clip);
  }
  return groups;
}

/** @type {(clips: Clip[], seconds: number, pick: (clip: Clip) => void) => HTMLElement} */
export function track(clips, seconds, pick) {
  return make("div.track", {}, clips.map((clip) => make(`span.${standing(clip)}`, {
    title: [clock(clip.start), ...clip.flags].join(" "),
    style: `left: ${(100 * clip.start) / seconds}%; width: ${(100 * clip.duration) / seconds}%`,
    onclick: () => pick(clip),
  })));
}

function plot(label, width, height, [low, high], unit, ...marks) {
  const tick = ([share, anchor]) => make("text", { x: share * width, y: height + 17, "text-anchor": anchor },
    `${+(low + share * (high - low)).toFixed(high > 100 ? 0 : 1)}${share === 1 ? ` ${unit}` : ""}`);
  return make("svg", { role: "img", "aria-label": label, viewBox: `0 0 ${width} ${height + 22}` }, marks,
    make("line", { x1: 0, x2: width, y1: height, y2: height, stroke: "var(--line)" }), [[0, "start"], [0.5, "middle"], [1, "end"]].map(tick));
}

export function histogram(title, clips, key, unit, grain) {
  const [width, height, bins] = [330, 110, 24];
  const measured = clips.filter((clip) => clip.kept && clip[key] != null);
  if (!measured.length) return card(title, quiet("No kept clip has been measured."));
  const [least, most] = extent(measured.map((clip) => clip[key]));
  const [low, high] = [Math.floor(least / grain - 0.3) * grain, Math.ceil(most / grain + 1e-9) * grain];
  const counts = Array.from({ length: bins }, () => ({ kept: 0, flagged: 0 }));
  for (const clip of measured) counts[Math.min(bins - 1, Math.floor((bins * (clip[key] - low)) / (high - low)))][standing(clip)]++;
  const tallest = extent(counts.map((bar) => bar.kept + bar.flagged))[1];
  const bars = counts.map((bar, bin) => {
    let y = height;
    return ["kept", "flagged"].map((kind) => {
      const size = ((height - 16) * bar[kind]) / tallest;
      return make(`rect.${kind}`, { x: (bin * width) / bins, y: (y -= size), width: width / bins - 1.5, height: size });
    });
  });
  return card(title, plot(`Histogram: ${title}`, width, height, [low, high], unit, bars, make("text", { x: 0, y: 8 }, `tallest bar: ${count(tallest, "clip")}`)));
}

// `run` is a trainer's summary, if there is one. `live` goes on from it, as [step, loss] pairs.
/** @param {Run | undefined} run */
export function lossChart(run, live = []) {
  const history = run?.history ?? [];
  const earlier = run?.curve ?? history.map((point) => [point.step, point.train]);
  const training = [...earlier.filter(([step]) => !live.length || step < live[0][0]), ...live];
  if (training.length < 2) return quiet("There is no loss curve yet. It needs a few steps, from a trainer that tells its loss.");
  const [width, height, last] = [Math.min(520, innerWidth - 60), 160, training.at(-1)[0]];
  const heldOut = history.filter((point) => point.step <= last).map((point) => [point.step, point.validation]);
  const [low, high] = extent([...training, ...heldOut].map(([, loss]) => loss));
  const place = ([step, loss]) => [(width * step) / last, 14 + ((height - 32) * (high - loss)) / (high - low || 1)];
  const line = (points, kind) => make("polyline", { points: points.map(place).join(" "), fill: "none", stroke: `var(--${kind})`, "stroke-width": 2, "stroke-linejoin": "round" });
  const dots = heldOut.map(place).map(([cx, cy]) => make("circle.flagged", { cx, cy, r: 3 }));
  const scale = [[high, 9], [low, height - 4]].map(([loss, y]) => make("text", { x: 0, y }, loss.toFixed(2)));
  return [
    plot("Loss over the steps", width, height, [0, last], "steps", line(training, "kept"), line(heldOut, "flagged"), dots, scale),
    legend([["kept", "training loss: lower is better"], ...(heldOut.length ? [["flagged", "on held-out clips"]] : [])]),
  ];
}

/** @param {Run} run */
export const runSummary = (run) => `${run.trainer === "builtin" ? "The built-in voice" : run.trainer}, ${count(run.steps ?? 0, "step")}${run.stopped ? `: ${run.stopped}` : ""}.`;

/** @param {Run | undefined} run */
export function runSamples(run) {
  if (run?.samples.length !== 2) return quiet(run && run.trainer !== "builtin" ? `${run.trainer} writes no sample here. Convert a recording to hear it.` : "There is no sample yet. One is made at each checkpoint, every two minutes.");
  return [quiet("A held-out clip, disguised as someone else, and what the model made of that."), beforeAndAfter(run.samples, ["Disguised", "Converted"])];
}
