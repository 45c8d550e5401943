"use strict";
// Names reach the page only as text nodes and attributes, never as markup.

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const clips = data.clips.map((row) => Object.fromEntries(data.columns.map((name, index) => [name, row[index]])));
const ticked = new Set();

function make(tag, attributes = {}, ...children) {
  const drawn = ["rect", "text", "line", "polyline", "circle"].includes(tag);
  const node = drawn ? document.createElementNS($("lengths").namespaceURI, tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

const url = (path) => path.split("/").map(encodeURIComponent).join("/");
const clock = (s) => `${Math.floor(s / 60)}:${String(Math.floor(s % 60)).padStart(2, "0")}`;
const LEFT_OUT = { "other-speaker": "others", "no-voice": "voiceless" };
const standing = (clip) => (!clip.kept ? (LEFT_OUT[clip.excluded_because] ?? "excluded") : clip.flags.length ? "flagged" : "kept");

// Only one page of rows is ever in the document, so 20,000 clips open as fast as 20.
function paginate(nav, items, size, draw) {
  const last = Math.max(0, Math.ceil(items.length / size) - 1);
  let page = 0;
  const label = make("span", { class: "quiet" });
  const back = make("button", { onclick: () => turn(-1) }, "Previous");
  const forward = make("button", { onclick: () => turn(1) }, "Next");
  function turn(by) {
    const before = page;
    page = Math.min(last, Math.max(0, page + by));
    label.textContent = `Page ${page + 1} of ${last + 1}`;
    back.setAttribute("aria-disabled", page === 0);
    forward.setAttribute("aria-disabled", page === last);
    if (page !== before || !by) draw(items.slice(page * size, (page + 1) * size));
    return page !== before;
  }
  nav.replaceChildren(...(last ? [back, label, forward] : []));
  turn(0);
  return turn;
}

// The player

let playing = null;

function play(clip) {
  playing = playing === clip ? null : clip;
  if (playing) {
    $("player").src = url(clip.path);
    $("player").play().catch(() => {});
  } else $("player").pause();
  markPlaying();
}

function markPlaying() {
  for (const button of document.querySelectorAll(".play")) button.textContent = button.dataset.id === playing?.id ? "■" : "▶";
}

$("player").onended = $("player").onerror = () => {
  playing = null;
  markPlaying();
};

// The clip table

const figure = (key, digits, unit, scale = 1) => (clip) => (clip[key] == null ? "–" : `${(clip[key] / scale).toFixed(digits)}\u00a0${unit}`);
const name = (text, title = text) => make("bdi", { class: "name", title }, text);
const pills = (clip) => [...clip.flags, ...(clip.kept ? [] : ["excluded"])].map((flag) => make("span", { class: "pill" }, flag));

function cleaning(clip) {
  if (!clip.uncleaned) return clip.cleaned.join(", ");
  const before = { id: `before ${clip.id}`, path: clip.uncleaned };
  const onclick = () => play(playing?.id === before.id ? playing : before);
  return make("span", { class: "pair" }, make("button", { class: "play", "data-id": before.id, "aria-label": `Play ${clip.id} before cleaning`, onclick }), "before");
}

const COLUMNS = [
  ["Recording", "source", (clip) => name(clip.source, clip.id)],
  ["At", "start", (clip) => clock(clip.start)],
  ...(new Set(clips.map((clip) => clip.speaker)).size > 1 ? [["Speaker", "speaker", (clip) => name(clip.speaker)]] : []),
  ...(clips.some((clip) => clip.heard_as) ? [["Person", "heard_as", (clip) => name(clip.heard_as ?? "–")]] : []),
  ["Length", "duration", figure("duration", 1, "s")],
  ["Loudness", "lufs", figure("lufs", 1, "LUFS")],
  ["Pitch", "pitch_median_hz", figure("pitch_median_hz", 0, "Hz")],
  ["Over noise", "snr_db", figure("snr_db", 0, "dB")],
  ["Highs", "bandwidth_hz", figure("bandwidth_hz", 1, "kHz", 1000)],
  ...(clips.some((clip) => clip.cleaned.length) ? [["Cleaned", "cleaned", cleaning]] : []),
  ["Flags", "flags", (clip) => make("span", {}, ...pills(clip))],
];
const FILTERS = { all: () => true, flagged: (clip) => clip.flags.length, clean: (clip) => !clip.flags.length, excluded: (clip) => !clip.kept, cleaned: (clip) => clip.cleaned.length };
const body = $("table").tBodies[0];
let order = { key: "flags", sign: -1 };
let shown = [];
let turnClips;

function row(clip) {
  const tick = make("input", { type: "checkbox", "aria-label": `Tick ${clip.id}`, onchange: () => setTicks([clip], tick.checked) });
  tick.checked = ticked.has(clip.id);
  tick.dataset.id = clip.id;
  const button = make("button", { class: "play", "data-id": clip.id, "aria-label": `Play ${clip.id}`, onclick: () => play(clip) });
  const picture = make("img", { loading: "lazy", alt: "", src: `${data.pictures}/${clip.digest.slice(0, 2)}/${clip.digest}.jpg` });
  const cells = [tick, button, picture, ...COLUMNS.map(([, , cell]) => cell(clip))];
  return make("tr", clip.kept ? {} : { class: "out" }, ...cells.map((cell) => make("td", {}, cell)));
}

function showClips() {
  const words = $("search").value.toLowerCase();
  const passes = FILTERS[$("filter").value] ?? ((clip) => clip.flags.includes($("filter").value));
  const value = (clip) => (order.key === "flags" ? clip.flags.join() : (clip[order.key] ?? -Infinity));
  shown = clips.filter((clip) => passes(clip) && (!words || `${clip.source}\n${clip.speaker}\n${clip.heard_as ?? ""}\n${clip.id}`.toLowerCase().includes(words)));
  shown.sort((a, b) => order.sign * (value(a) < value(b) ? -1 : value(a) > value(b) ? 1 : 0));
  for (const head of $("table").querySelectorAll("th[data-key]")) {
    head.setAttribute("aria-sort", head.dataset.key !== order.key ? "none" : order.sign > 0 ? "ascending" : "descending");
  }
  $("count").textContent = `${shown.length.toLocaleString()} of ${clips.length.toLocaleString()} clips`;
  turnClips = paginate($("clip-pages"), shown, 20, (page) => {
    body.replaceChildren(...page.map(row));
    markPlaying();
  });
}

function sortBy(key) {
  order = { key, sign: order.key === key ? -order.sign : 1 };
  showClips();
}

function jumpToClips(filter, words) {
  [$("filter").value, $("search").value] = [filter, words];
  showClips();
  $("clips").focus();
}

function setTicks(some, on) {
  for (const clip of some) on ? ticked.add(clip.id) : ticked.delete(clip.id);
  for (const box of body.querySelectorAll("input")) box.checked = ticked.has(box.dataset.id);
  $("ticked").hidden = !ticked.size;
  $("ticked-count").textContent = `${ticked.size.toLocaleString()} ticked.`;
  $("list").value = [...ticked].join("\n");
}

$("table").tHead.rows[0].append(
  ...["Tick", "Play", "Spectrogram"].map((title) => make("th", {}, title)),
  ...COLUMNS.map(([title, key]) => make("th", { "data-key": key }, make("button", { onclick: () => sortBy(key) }, title))),
);
body.onkeydown = (event) => {
  const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!by) return;
  event.preventDefault();
  const cell = event.target.closest("td");
  const column = cell.cellIndex;
  const next = body.rows[cell.parentNode.sectionRowIndex + by] ?? (turnClips(by) && body.rows[by > 0 ? 0 : body.rows.length - 1]);
  if (next) (next.cells[column].querySelector("input, button") ?? next.querySelector(".play")).focus();
};
$("search").oninput = $("filter").onchange = showClips;
$("tick-all").onclick = () => setTicks(shown, true);
$("untick").onclick = () => setTicks(clips, false);
$("save").onclick = () => make("a", { download: "clips.txt", href: URL.createObjectURL(new Blob([`${$("list").value}\n`])) }).click();
for (const button of document.querySelectorAll("[data-show]")) button.onclick = () => jumpToClips(button.dataset.show, "");
showClips();

// Timelines

const bySource = new Map(data.sources.map(([source]) => [source, []]));
for (const clip of clips) bySource.get(clip.source).push(clip);

function timeline([source, seconds]) {
  const pieces = bySource.get(source).map((clip) => make("span", {
    class: standing(clip),
    title: [clock(clip.start), ...clip.flags].join(" "),
    style: `left: ${(100 * clip.start) / seconds}%; width: ${(100 * clip.duration) / seconds}%`,
    onclick: () => play(clip),
  }));
  return make(
    "div",
    { class: "timeline" },
    make("button", { class: "plain name", title: source, onclick: () => jumpToClips("all", source) }, source),
    make("div", { class: "track" }, ...pieces),
    make("span", { class: "quiet" }, clock(seconds)),
  );
}

const longestFirst = [...data.sources].sort((a, b) => b[1] - a[1]);
paginate($("timeline-pages"), longestFirst, 8, (page) => $("timelines").replaceChildren(...page.map(timeline)));

// Plots

const extent = (values) => values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);

function axis(svg, width, height, low, high, unit) {
  svg.setAttribute("viewBox", `0 0 ${width} ${height + 20}`);
  svg.append(make("line", { x1: 0, x2: width, y1: height, y2: height, stroke: "var(--line)" }));
  for (const [share, anchor] of [[0, "start"], [0.5, "middle"], [1, "end"]]) {
    const label = `${+(low + share * (high - low)).toFixed(1)}${share === 1 ? ` ${unit}` : ""}`;
    svg.append(make("text", { x: share * width, y: height + 16, "text-anchor": anchor }, label));
  }
}

function histogram(svg, key, unit, grain) {
  const [width, height, bins] = [330, 110, 24];
  const measured = clips.filter((clip) => clip.kept && clip[key] != null);
  if (!measured.length) return;
  const [least, most] = extent(measured.map((clip) => clip[key]));
  const [low, high] = [Math.floor(least / grain - 0.3) * grain, Math.ceil(most / grain + 1e-9) * grain];
  const counts = Array.from({ length: bins }, () => ({ kept: 0, flagged: 0 }));
  for (const clip of measured) counts[Math.min(bins - 1, Math.floor((bins * (clip[key] - low)) / (high - low)))][standing(clip)]++;
  const tallest = extent(counts.map((count) => count.kept + count.flagged))[1];
  counts.forEach((count, bin) => {
    let y = height;
    for (const kind of ["kept", "flagged"]) {
      const size = ((height - 16) * count[kind]) / tallest;
      svg.append(make("rect", { class: kind, x: (bin * width) / bins, y: (y -= size), width: width / bins - 1.5, height: size }));
    }
  });
  svg.append(make("text", { x: 0, y: 8 }, `tallest bar: ${tallest.toLocaleString()} clips`));
  axis(svg, width, height, low, high, unit);
}

function lossCurves(svg, history) {
  const [width, height] = [520, 150];
  const [low, high] = extent(history.flatMap((point) => [point.train, point.validation]));
  const last = history.at(-1).step;
  const place = (point, key) => [(width * point.step) / last, 8 + ((height - 16) * (high - point[key])) / (high - low || 1)];
  for (const [key, kind] of [["train", "kept"], ["validation", "flagged"]]) {
    const [cx, cy] = place(history.at(-1), key);
    const points = history.map((point) => place(point, key)).join(" ");
    svg.append(make("polyline", { points, fill: "none", stroke: `var(--${kind})`, "stroke-width": 2 }), make("circle", { class: kind, cx, cy, r: 3 }));
  }
  svg.append(make("text", { x: 0, y: 4 }, high.toFixed(2)), make("text", { x: 0, y: height - 4 }, low.toFixed(2)));
  axis(svg, width, height, 0, last, "steps");
}

histogram($("lengths"), "duration", "s", 1);
histogram($("loudness"), "lufs", "LUFS", 2);
histogram($("pitches"), "pitch_median_hz", "Hz", 20);
if (data.history.length) lossCurves($("loss"), data.history);
