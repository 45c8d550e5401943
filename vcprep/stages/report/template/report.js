// report.html, which is opened as a file, or served by `vcprep ui`.

import { $, card, clock, dock, fileName, fill, make, paginate, present, quiet, split, toast } from "dom.js";
import { beforeAndAfter, findFilesWith, play, playButton } from "player.js";
import { ClipTable, clipsOf } from "clips.js";
import { bySource, enoughCard, fixesCard, histogram, lossChart, personEntry, runSamples, runSummary, standingsLegend, track, whereItWentCard } from "charts.js";

/** @type {Contents} */
const contents = JSON.parse($("data").textContent);
const clips = clipsOf(contents);
const token = new URLSearchParams(location.search).get("token");
if (token) findFilesWith((path) => `file?${new URLSearchParams({ path, token })}`);

// The folder may have been moved since the page was written, so commands name the one that it is in now.
function datasetWord() {
  const { path, quoted } = contents.root;
  const here = decodeURIComponent(location.pathname).replace(/\/[^/]*$/, "");
  const onWindows = /^\/[a-z]:/i.test(here) || location.host !== "";
  const folder = !onWindows ? here : (location.host ? `//${location.host}${here}` : here.slice(1)).replaceAll("/", "\\");
  if (location.protocol !== "file:" || folder === path) return quoted;
  return onWindows ? folder.split("%").map((part) => `"${part}"`).join("^%") : `'${folder.replaceAll("'", "'\\''")}'`;
}

// Ticks last as long as the browser keeps them, and the view as long as the tab.

/** @param {"localStorage" | "sessionStorage"} storage */
function remembered(storage, key, otherwise) {
  const name = `vcprep ${key} ${location.pathname}`;
  let value = otherwise;
  try {
    value = JSON.parse(window[storage].getItem(name)) ?? otherwise;
  } catch {} // storage may be turned off
  return [value, (now) => { try { window[storage].setItem(name, JSON.stringify(now)); } catch {} }];
}

const [view, saveView] = remembered("sessionStorage", "view", { search: "", filter: "all", key: "flags", sign: -1, page: 0 });
const [oldTicks, saveTicks] = remembered("localStorage", "ticks", {});
// A tick lapses when its clip is cut otherwise, and when it has been acted on.
const tickMark = (clip) => `${clip.digest} ${clip.kept}`;
const ticked = new Set(clips.filter((clip) => oldTicks[clip.id] === tickMark(clip)));
const IDS_PER_COMMAND = 100; // Command Prompt takes 8,191 characters

/** @param {Clip[]} some */
function commandsFor(some) {
  return [["exclude", true], ["include", false]].flatMap(([verb, kept]) => {
    const ids = some.filter((clip) => clip.kept === kept).map((clip) => clip.id);
    const starts = Array.from({ length: Math.ceil(ids.length / IDS_PER_COMMAND) }, (_, index) => index * IDS_PER_COMMAND);
    return starts.map((start) => `vcprep ${verb} ${datasetWord()} ${ids.slice(start, start + IDS_PER_COMMAND).join(" ")}`);
  });
}

function setTicks(some, on) {
  for (const clip of some) ticked[on ? "add" : "delete"](clip);
  for (const box of table.body.querySelectorAll("input")) box.checked = ticked.has(table.byId.get(box.closest("tr").dataset.id));
  $("ticked").hidden = !ticked.size;
  $("ticked-count").textContent = `${ticked.size.toLocaleString("en")} ticked.`;
  $("command").value = commandsFor([...ticked]).join("\n");
  saveTicks(Object.fromEntries([...ticked].map((clip) => [clip.id, tickMark(clip)])));
}

function copyCommand() {
  $("command").select();
  toast(document.execCommand("copy") ? "Copied. Paste it where you run vcprep." : "Press Ctrl+C to copy it.");
}

function saveList() {
  const list = new Blob([...ticked].map((clip) => `${clip.id}\n`));
  make("a", { download: "clips.txt", href: URL.createObjectURL(list) }).click();
}

const table = new ClipTable(contents, clips, view, {
  leadTitle: "Tick",
  lead: (clip) => make("input", { type: "checkbox", autocomplete: "off", checked: ticked.has(clip), "aria-label": `Tick ${clip.id}`, onchange: (event) => setTicks([clip], event.target.checked) }),
  tools: make("button", { id: "tick-all", onclick: () => setTicks(table.shown, true) }, "Tick all shown"),
  changed: () => saveView(view),
});

function jumpToClips(filter, search) {
  table.show({ filter, search, page: 0 });
  $("clips").focus();
}

function timelines() {
  const [rows, nav, own] = [make("div", { id: "timelines" }), make("nav.line", { "aria-label": "Pages of recordings" }), bySource(clips)];
  const timeline = ([source, seconds]) => make("div.timeline", {},
    make("button.plain", { onclick: () => jumpToClips("all", source) }, fileName(source)),
    track(own.get(source), seconds, (clip) => play(clip.path)), make("span.quiet", {}, clock(seconds)));
  paginate(nav, [...contents.sources].sort((a, b) => b[1] - a[1]), 8, (page) => fill(rows, page.map(timeline)));
  return card("Recordings and their cuts", standingsLegend(), rows, nav);
}

function settingsCard({ train, trainer, preset, basis, reasons }) {
  const row = ([key, value]) => make("div.entry", {}, make("p.grow", {},
    make("code", {}, key), " ", make("strong", {}, String(value)), " ", make("span.pill.plain", {}, basis?.[key]), make("br"), make("span.quiet", {}, reasons?.[key])));
  return train instanceof Object && card(`Settings for ${trainer}, with the ${preset} preset`, Object.entries(train).map(row));
}

const withId = (id, node) => node && Object.assign(node, { id });
$("main").append(...present([
  withId("verdict", split(
    enoughCard(contents, contents.reel && playButton(contents.reel, { label: "A minute from all over the dataset" })),
    fixesCard(contents, (flag) => jumpToClips(flag, ""), contents.verdict.commands.length > 0 && [make("p", {}, "To mend it:"), make("pre", { id: "mend" }, contents.verdict.commands.join("\n"))]))),
  split(
    contents.people.length > 0 && withId("people", card("Who is heard", make("div.scrolls", {}, contents.people.map((person) => personEntry(person, contents))),
      contents.people.length > 1 && quiet("To keep just one of them, slice again with ", make("code", {}, "--voice NAME"), "."))),
    contents.cleaned.length > 0 && withId("cleaned", card("Cleaning, before and after", contents.cleaned.map((pair) => make("div.entry", {}, beforeAndAfter(pair)))))),
  whereItWentCard(contents),
  timelines(),
  split(histogram("Clip length", clips, "duration", "s", 1), histogram("Loudness", clips, "lufs", "LUFS", 2), histogram("Pitch range", clips, "pitch_median_hz", "Hz", 20)),
  make("section.card", { id: "clips", tabindex: -1 }, make("h2", {}, "Clips"), table.node,
    quiet("Keys: Tab reaches the table, ↑ and ↓ move through it, Space plays or ticks. ", make("code", {}, "vcprep ui"), " excludes and corrects clips at a keypress."),
    dock({ id: "ticked" },
      make("label", { for: "command" }, make("strong", { id: "ticked-count" }), " This excludes them, or takes back those that are out:"),
      make("textarea.code", { id: "command", readonly: true, rows: 2, autocomplete: "off" }),
      make("div.line", {}, make("button", { id: "copy", onclick: copyCommand }, "Copy"), make("button", { id: "save", onclick: saveList }, "Save as a list"),
        make("button", { id: "untick", onclick: () => setTicks(clips, false) }, "Untick all")))),
  settingsCard(contents.config),
  contents.runs.map((run) => split(make("section.card.run", {}, make("h2", {}, "Training"), make("p", {}, runSummary(run)), lossChart(run)), card("Before and after", runSamples(run)))),
]));
setTicks([], true);
$("skip").onclick = () => $("clips").focus();

// records/edition.js calls this.
function latestEdition(edition, why = "The dataset has changed since this page was written.") {
  $("stale").hidden = edition === document.body.dataset.edition;
  fill($("stale"), make("h2", {}, "This page is out of date"),
    edition ? make("button", { onclick: () => location.reload() }, "Load the new one") : [make("p", {}, why, " For a new one:"), make("pre", {}, `vcprep report ${datasetWord()}`)]);
}

function askForEdition() {
  const script = make("script", { src: `records/edition.js?${Date.now()}`, onload: () => script.remove(), onerror: () => latestEdition(null, "It is not in its dataset's folder, so nothing in it can be played.") });
  document.body.append(script);
}

Object.assign(window, { latestEdition });
if (!token) for (const kind of ["focus", "pageshow"]) addEventListener(kind, askForEdition);
