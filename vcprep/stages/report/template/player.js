// One player for a whole page, so that two things never sound at once.

import { make, toast } from "dom.js";

const player = make("audio", { id: "player", preload: "none" });
document.body.append(player);
/** @type {{key: string, to: number, group: string | null} | null} */
export let playing = null;

/** @type {(path: string) => string} The address of a file of the dataset. */
export let fileUrl = (path) => path.split("/").map(encodeURIComponent).join("/");

/** @param {typeof fileUrl} locate For a page that does not lie in the dataset's folder. */
export function findFilesWith(locate) {
  fileUrl = locate;
}

// Sounds of one `group` are versions of each other: going from one to the next keeps the place.
export function play(path, { key = path, from = 0, to = Infinity, group = null } = {}) {
  if (playing?.key === key) return silence();
  const at = group && playing?.group === group ? player.currentTime : from;
  playing = { key, to, group };
  player.src = fileUrl(path);
  player.currentTime = at;
  player.play().catch((error) => error.name === "NotAllowedError" && silence("The browser did not let it play. Press Play again."));
  markPlaying();
}

export function silence(why) {
  player.pause();
  playing = null;
  markPlaying();
  if (why) toast(why);
}

function markPlaying() {
  for (const button of document.querySelectorAll(".play")) button.setAttribute("aria-pressed", String(button.getAttribute("data-key") === playing?.key));
}

/** @type {(path: string, how?: {label?: string, title?: string, key?: string, from?: number, to?: number, group?: string}) => HTMLButtonElement} */
export function playButton(path, { label = "", title = label, ...how } = {}) {
  const key = how.key ?? path;
  const state = { "data-key": key, "aria-pressed": String(playing?.key === key), "aria-label": `Play ${title}` };
  return make("button.play", { ...state, onclick: () => play(path, how) }, label);
}

export function beforeAndAfter(pair, labels = ["Before", "After"]) {
  return make("div.line", {}, pair.map((path, index) => playButton(path, { label: labels[index], group: pair[1] })));
}

player.onended = () => silence();
player.ontimeupdate = () => playing && player.currentTime >= playing.to && silence();
player.onerror = () => silence("That sound cannot be played. Its file has been moved or made anew since this page was loaded, or the browser does not know its format.");
