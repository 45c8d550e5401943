// The table of clips.

import { clock, count, fileName, fill, make, paginate, quiet } from "dom.js";
import { fileUrl, playButton } from "player.js";

const LEFT_OUT = { "other-speaker": "others", overlap: "others", "no-voice": "voiceless", "too-short": "unselected", duplicate: "unselected", "not-among-best": "unselected" };
export const WHY_OUT = { others: "someone else", voiceless: "no voice", unselected: "not needed", excluded: "excluded" };
/** @type {(clip: Clip) => string} */
export const standing = (clip) => (!clip.kept ? (LEFT_OUT[clip.excluded_because] ?? "excluded") : clip.flags.length ? "flagged" : "kept");
/** @type {(contents: Contents) => Clip[]} */
export const clipsOf = (contents) => contents.clips.map((row) => /** @type {Clip} */ (Object.fromEntries(contents.columns.map((name, index) => [name, row[index]]))));

const CLIPS_PER_PAGE = 20;
/** @type {[title: string, key: string, digits: number, unit: string, scale?: number][]} */
const FIGURES = [
  ["Length", "duration", 1, "s"],
  ["Level", "lufs", 0, "LUFS"],
  ["Pitch", "pitch_median_hz", 0, "Hz"],
  ["Over noise", "snr_db", 0, "dB"],
  ["Highs", "bandwidth_hz", 1, "kHz", 1000],
];
const FILTERS = {
  all: ["all clips", () => true],
  kept: ["kept", (clip) => clip.kept],
  flagged: ["any flag", (clip) => clip.flags.length],
  clean: ["no flag", (clip) => !clip.flags.length],
  excluded: ["left out", (clip) => !clip.kept],
  cleaned: ["cleaned", (clip) => clip.cleaned.length],
};

// "clip2" comes before "clip10". Each name is ranked once, since comparing names is slow.
function naturalRanks(names) {
  return new Map([...new Set(names)].sort(new Intl.Collator("en", { numeric: true }).compare).map((name, rank) => [name, rank]));
}

// How likely a clip is to be wrong. `flags` are listed worst first; between equals, a stranger's voice and noise decide.
/** @type {(clip: Clip, flags: string[]) => number} */
function doubt(clip, flags) {
  const signs = (clip.voice_distance ?? 0) + Math.max(0, 40 - (clip.snr_db ?? 40)) / 20;
  return clip.flags.reduce((sum, flag) => sum + 2 * flags.length - flags.indexOf(flag), signs / (1 + signs));
}

export class ClipTable {
  /**
   * @param {Contents} contents
   * @param {Clip[]} clips
   * @param {{search: string, filter: string, key: string, sign: number, page: number}} view It is changed in place.
   * @param {PageParts} own
   */
  constructor(contents, clips, view, own) {
    this.contents = contents;
    this.clips = clips;
    this.view = view;
    this.own = own;
    this.byId = new Map(clips.map((clip) => [clip.id, clip]));
    this.ranks = naturalRanks(clips.map((clip) => clip.source));
    this.hasSpeakers = contents.verdict.speakers.length > 1;
    const change = (values) => this.show({ ...values, page: 0 });
    const options = [...Object.entries(FILTERS).map(([value, [label]]) => [value, label]), ...Object.keys(contents.flags).map((flag) => [flag, flag])];
    this.search = make("input", { id: "search", type: "search", autocomplete: "off", placeholder: "file, person or words", oninput: () => change({ search: this.search.value }) });
    this.filter = make("select", { id: "filter", autocomplete: "off", onchange: () => change({ filter: this.filter.value }) }, options.map(([value, label]) => make("option", { value }, label)));
    this.count = make("span.quiet", { id: "count", role: "status" });
    const sorter = (title, key) => make("button", { onclick: () => change({ key, sign: view.key === key ? -view.sign : key === "flags" ? -1 : 1 }) }, title);
    this.head = make("tr", { role: "row" }, make("th.lead", {}, own.leadTitle), make("th.picture", {}, "Spectrogram (click to enlarge)"),
      make("th", { "data-key": "source" }, sorter("Recording", "source")), make("th.grow", { "data-key": "flags" }, sorter("Flags", "flags")),
      FIGURES.map(([title, key]) => make("th.number", { "data-key": key }, sorter(title, key))));
    this.body = make("tbody", { onkeydown: (event) => this.moveByKey(event) });
    this.body.addEventListener("focusin", (event) => this.markCurrent(event.target.closest("tr")));
    this.nav = make("nav.line", { id: "clip-pages", "aria-label": "Pages of clips", onclick: (event) => event.target.matches("button") && own.turned?.() });
    this.node = make("div", {},
      contents.all_clips > clips.length && quiet(`The page holds ${count(clips.length, "clip")} of ${contents.all_clips.toLocaleString("en")}; manifest.jsonl has them all.`),
      make("div.line", {}, make("label", {}, "Find ", this.search), make("label", {}, "Show ", this.filter), own.tools, this.count),
      make("table", { id: "table", role: "table" }, make("thead", {}, this.head), this.body), this.nav);
    this.show({});
  }

  show(changes) {
    const view = Object.assign(this.view, changes);
    [this.search.value, this.filter.value] = [view.search, view.filter];
    const words = view.search.toLowerCase();
    const passes = FILTERS[view.filter]?.[1] ?? ((clip) => clip.flags.includes(view.filter));
    const holds = (clip) => [clip.source, clip.speaker, clip.heard_as, clip.id, clip.text].join("\n").toLowerCase().includes(words);
    const flags = Object.keys(this.contents.flags);
    const value = (clip) => (view.key === "flags" ? 1000 * (this.own.urgency?.(clip) ?? 0) + doubt(clip, flags) : view.key === "source" ? this.ranks.get(clip.source) : (clip[view.key] ?? -1e9));
    this.shown = this.clips.filter((clip) => passes(clip) && (!words || holds(clip)));
    this.shown.sort((a, b) => view.sign * (value(a) - value(b)) || this.ranks.get(a.source) - this.ranks.get(b.source) || a.start - b.start);
    for (const head of this.head.querySelectorAll("[data-key]")) {
      head.setAttribute("aria-sort", head.dataset.key !== view.key ? "none" : view.sign > 0 ? "ascending" : "descending");
    }
    this.count.textContent = `${this.shown.length.toLocaleString("en")} of ${count(this.clips.length, "clip")}`;
    this.openPage = paginate(this.nav, this.shown, CLIPS_PER_PAGE, (clips, page) => {
      view.page = page;
      fill(this.body, clips.map((clip) => this.row(clip)));
      this.own.changed?.(clips);
    }, view.page);
  }

  /** @param {Clip} clip */
  row(clip) {
    const source = fileUrl(`${this.contents.pictures}/${clip.digest.slice(0, 2)}/${clip.digest}.jpg`);
    const picture = make("img", { alt: "", src: source, onclick: () => row.classList.toggle("large"), onerror: () => (picture.style.visibility = "hidden") });
    const figure = ([title, key, digits, unit, scale = 1]) => make("td.number", { title }, clip[key] == null ? "–" : `${(clip[key] / scale).toFixed(digits)} ${unit}`);
    const row = make(clip.kept ? "tr" : "tr.out", { role: "row", tabindex: -1, "data-id": clip.id },
      make("td.lead", {}, this.own.lead(clip), playButton(clip.path, { title: clip.id })),
      make("td.picture", {}, picture), make("td.about", {}, this.about(clip)), FIGURES.map(figure));
    return row;
  }

  /** @param {Clip} clip */
  about(clip) {
    const who = clip.heard_as ?? (this.hasSpeakers && clip.speaker);
    const original = this.byId.get(clip.duplicate_of);
    return [
      fileName(clip.source),
      make("div.line", {},
        make("span.quiet", {}, `at ${clock(clip.start)}`, who && [", ", make("bdi", {}, who)], clip.cleaned.map((done) => `, ${done}`)),
        make("span", {}, !clip.kept && make("span.pill.plain", {}, WHY_OUT[standing(clip)]),
          clip.flags.filter((flag) => flag !== clip.excluded_because).map((flag) => make("span.pill", { title: `Such clips ${this.contents.flags[flag]?.[0]}.` }, flag))),
        clip.uncleaned && playButton(clip.uncleaned, { label: "Before cleaning" })),
      clip.duplicate_of && make("div.line.original", {},
        make("span.quiet", {}, `Repeats ${original ? `${original.source} at ${clock(original.start)}` : clip.duplicate_of}`),
        original && playButton(original.path, { label: "Original" })),
      this.own.text ? this.own.text(clip) : clip.text && make("p", { dir: "auto" }, clip.text),
      clip.text_doubt && make("p.quiet.doubtful", {}, `Text in doubt: ${clip.text_doubt}.`),
    ];
  }

  rowOf(clip) {
    return [...this.body.rows].find((row) => row.dataset.id === clip.id);
  }

  redraw(clip) {
    const old = this.rowOf(clip);
    const hadFocus = old?.contains(document.activeElement);
    old?.replaceWith(this.row(clip));
    this.rowOf(clip)?.classList.toggle("current", old.classList.contains("current"));
    if (hadFocus) this.rowOf(clip).focus();
  }

  markCurrent(row) {
    for (const each of this.body.rows) each.classList.toggle("current", each === row);
    this.own.focused?.(this.byId.get(row.dataset.id));
  }

  // To the clip's row, on whichever page it is, or to what `selector` names in that row.
  focus(clip, selector) {
    if (!this.shown.includes(clip)) this.show({ search: "", filter: "all" });
    this.openPage(Math.floor(this.shown.indexOf(clip) / CLIPS_PER_PAGE));
    const row = this.rowOf(clip);
    (row.querySelector(selector) ?? row).focus({ preventScroll: true });
    row.scrollIntoView({ block: "nearest" });
  }

  neighbour(clip, by) {
    return this.shown[this.shown.indexOf(clip) + by];
  }

  moveByKey(event) {
    const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!by || event.target.matches("textarea")) return;
    event.preventDefault();
    const next = this.neighbour(this.byId.get(event.target.closest("tr").dataset.id), by);
    if (next) this.focus(next, [".lead input", ".lead .play"].find((selector) => event.target.matches(selector)));
  }
}
