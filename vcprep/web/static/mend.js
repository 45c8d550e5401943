// The waveform editor: trim a clip, cut a stretch out of it, split it, or join it with the next.

import { fileName, fill, make, quiet } from "dom.js";
import { fileUrl, silence } from "player.js";
import { actions, button } from "widgets.js";
import { plain } from "wording.js";

const [COLUMNS, STEP_S, LEAP_S, DRAG_PX] = [900, 0.05, 0.5, 4];
const KEYS = [["← →", "move"], ["↑ ↓", "move further"], ["Shift", "select"], ["Space", "play"], ["Esc", "close"]];
let audio = null;

function outline(samples) {
  const size = samples.length / COLUMNS;
  const peaks = Array.from({ length: COLUMNS }, (_, at) => samples.subarray(at * size, (at + 1) * size + 1).reduce((most, each) => Math.max(most, Math.abs(each)), 0));
  const loudest = Math.max(...peaks, 1e-6);
  const edge = (sign) => peaks.map((peak, at) => `${at},${(sign * Math.max(0.4, 48 * Math.sqrt(peak / loudest))).toFixed(1)}`); // the root lets a breath be seen
  return make("svg", { viewBox: `0 -50 ${COLUMNS - 1} 100`, preserveAspectRatio: "none" }, make("polyline", { points: [...edge(1), ...edge(-1).reverse()].join(" ") }));
}

class Editor {
  /** @param {Clip} clip @param {AudioBuffer} sound @param {(request: object) => Promise<void>} send */
  constructor(clip, sound, send) {
    this.clip = clip;
    this.sound = sound;
    this.send = send;
    this.anchor = this.cursor = 0; // the ends of the selection, in seconds
    const isPoint = () => this.from === this.to && this.from > 0 && this.to < clip.duration;
    // Each is a key, a label, and the request if it can be made now.
    this.tools = [
      ["b", "Begin here", () => this.from > 0 && { start: this.from }],
      ["e", "End here", () => this.to > 0 && this.to < clip.duration && { end: this.to }],
      ["c", "Cut out", () => this.from < this.to && { cut: [this.from, this.to] }],
      ["s", "Split here", () => isPoint() && { split: this.from }],
      ["j", "Join with the next", () => ({ join: true })],
    ].map(/** @param {any} tool */ ([key, label, request]) => ({ key, request, node: button([label, " ", make("kbd", {}, key.toUpperCase())], () => this.apply(request()), { "aria-keyshortcuts": key }) }));
    this.mark = make("div.mark");
    this.head = make("div.head", { hidden: true });
    this.place = make("span.quiet");
    this.problem = make("p.doubtful", { role: "alert" });
    this.wave = make("div.editor", { tabindex: 0, autofocus: true, role: "slider", "aria-label": "The place in the clip", "aria-valuemin": 0, "aria-valuemax": clip.duration,
      onpointerdown: (event) => this.press(event), onpointermove: (event) => this.drag(event) }, outline(sound.getChannelData(0)), this.mark, this.head);
    this.playButton = button("Play", () => this.play());
    this.dialog = make("dialog.card.mend", { "aria-label": "Mend the clip", onkeydown: (event) => this.onKey(event), onclose: () => (this.stop(), this.dialog.remove()) },
      make("h2", {}, "Mend the clip"), make("div.line", {}, make("span.quiet.grow", {}, fileName(clip.source)), this.place), this.wave,
      clip.text && make("p", { dir: "auto" }, clip.text),
      quiet("Click where the clip should begin, end or be split, or drag over what is to be cut out. All of it can be undone."),
      actions(this.playButton, this.tools.map((tool) => tool.node), button("Close", () => this.dialog.close())), this.problem,
      make("p.quiet.keys", {}, KEYS.map(([key, meaning]) => [make("kbd", {}, key), ` ${meaning}\u2003`])));
    this.moveTo(0);
  }

  get from() {
    return Math.min(this.anchor, this.cursor);
  }

  get to() {
    return Math.max(this.anchor, this.cursor);
  }

  moveTo(seconds, selects = false) {
    const { duration } = this.clip;
    this.cursor = Math.min(duration, Math.max(0, Math.round(100 * seconds) / 100));
    if (!selects) this.anchor = this.cursor;
    const place = `${this.from.toFixed(2)}${this.from < this.to ? ` to ${this.to.toFixed(2)}` : ""} of ${duration.toFixed(2)} s`;
    this.mark.style.cssText = `left: ${(100 * this.from) / duration}%; width: ${(100 * (this.to - this.from)) / duration}%`;
    this.place.textContent = place;
    this.wave.setAttribute("aria-valuenow", this.cursor);
    this.wave.setAttribute("aria-valuetext", place);
    for (const { node, request } of this.tools) node.disabled = !request();
  }

  timeOf(event) {
    const box = this.wave.getBoundingClientRect();
    return (this.clip.duration * (event.clientX - box.left)) / box.width;
  }

  press(event) {
    this.wave.setPointerCapture(event.pointerId);
    this.pressedAt = event.clientX;
    this.moveTo(this.timeOf(event), event.shiftKey);
  }

  drag(event) {
    if (this.wave.hasPointerCapture(event.pointerId) && (this.from < this.to || Math.abs(event.clientX - this.pressedAt) > DRAG_PX)) this.moveTo(this.timeOf(event), true);
  }

  onKey(event) {
    event.stopPropagation(); // the review's keys must not act behind it
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const key = event.key === "Delete" ? "c" : event.key.toLowerCase();
    const by = { arrowleft: -STEP_S, arrowright: STEP_S, arrowdown: -LEAP_S, arrowup: LEAP_S, home: -Infinity, end: Infinity }[key];
    const tool = this.tools.find((each) => each.key === key);
    if (by) {
      this.wave.focus();
      this.moveTo(this.cursor + by, event.shiftKey);
    } else if (tool) this.apply(tool.request());
    else if (key === " " && !event.target.matches("button")) this.play();
    else return;
    event.preventDefault();
  }

  // The page's own player stops up to a quarter of a second late, which is longer than a click.
  play() {
    if (this.source) return this.stop();
    const from = this.from < this.clip.duration ? this.from : 0;
    const [to, percent] = [this.from < this.to ? this.to : this.clip.duration, 100 / this.clip.duration];
    const source = (this.source = new AudioBufferSourceNode(audio, { buffer: this.sound }));
    source.connect(audio.destination);
    source.onended = () => this.source === source && this.stop();
    audio.resume();
    source.start(0, from, to - from);
    [this.head.hidden, this.playButton.textContent] = [false, "Stop"];
    this.head.animate({ left: [`${from * percent}%`, `${to * percent}%`] }, { duration: 1000 * (to - from), fill: "forwards" });
  }

  stop() {
    this.source?.stop();
    [this.source, this.head.hidden, this.playButton.textContent] = [null, true, "Play"];
  }

  async apply(request) {
    if (!request || this.isBusy) return;
    this.isBusy = true;
    fill(this.problem, make("progress", { "aria-label": "Mending" }));
    try {
      await this.send({ clip: this.clip.id, ...request });
      this.dialog.close();
    } catch (error) {
      this.problem.textContent = plain(error.message);
    }
    this.isBusy = false;
  }
}

let isOpening = false;

/** @type {(clip: Clip, send: (request: object) => Promise<void>) => Promise<void>} */
export async function openEditor(clip, send) {
  if (isOpening) return;
  isOpening = true;
  silence();
  audio ??= new AudioContext();
  const sound = await fetch(fileUrl(clip.path)).then(async (response) => audio.decodeAudioData(await response.arrayBuffer())).catch(() => null);
  isOpening = false;
  if (!sound) throw new Error("That clip's sound cannot be read. Its file has been moved or made anew since this page was loaded.");
  const { dialog } = new Editor(clip, sound, send);
  document.body.append(dialog);
  dialog.showModal();
}
