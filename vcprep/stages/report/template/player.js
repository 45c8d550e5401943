
// One player for a whole page, so that two things never sound at once. Each page defines `fileUrl(path)`.

const player = make("audio", { id: "player", preload: "none" });
document.body.append(player);
let playing = null; // {key, from, to, group}

// Sounds of one `group` are versions of each other: going from one to the next keeps the place.
function play(path, { key = path, from = 0, to = Infinity, group = null } = {}) {
  if (playing?.key === key) return silence();
  const at = group && playing?.group === group ? player.currentTime : from;
  playing = { key, to, group };
  player.src = fileUrl(path);
  player.currentTime = at;
  player.play().catch((error) => error.name === "NotAllowedError" && silence("The browser did not let it play. Press Play again."));
  markPlaying();
}

function silence(why) {
  player.pause();
  playing = null;
  markPlaying();
  if (why) toast(why);
}

function markPlaying() {
  for (const button of document.querySelectorAll(".play")) button.setAttribute("aria-pressed", button.dataset.key === playing?.key);
}

function playButton(path, { label = "", title = label, ...how } = {}) {
  const key = how.key ?? path;
  const state = { "data-key": key, "aria-pressed": String(playing?.key === key), "aria-label": `Play ${title}` };
  return make("button.play", { ...state, onclick: () => play(path, how) }, label);
}

function beforeAndAfter([before, after], labels = ["Before", "After"]) {
  return make("div.line", {}, [before, after].map((path, index) => playButton(path, { label: labels[index], group: after })));
}

player.onended = () => silence();
player.ontimeupdate = () => playing && player.currentTime >= playing.to && silence();
player.onerror = () => silence("That sound cannot be played. Its file has been moved or made anew since this page was loaded, or the browser does not know its format.");
