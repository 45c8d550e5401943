// Talking to the server. Every request carries the token of the page's own address.

import { $, toast } from "dom.js";
import { findFilesWith } from "player.js";
import { plain } from "wording.js";

const token = new URLSearchParams(location.search).get("token");
/** @type {State} */
export const state = { id: null, step: null, home: null, project: null, clips: [], jobs: [], job: null, stamp: null, isSaving: false, notCopied: [], doctor: null };

export function address(path, query = {}) {
  return `/api/${path}?${new URLSearchParams([...(Array.isArray(query) ? query : Object.entries(query)), ["token", token]])}`;
}

export const inProject = (path) => `projects/${state.id}/${path}`;

// A browser's player remembers an address's sound whatever the headers say, and a joined clip keeps its path.
findFilesWith((path) => address(inProject("file"), { path, digest: state.clips.find((clip) => clip.path === path)?.digest ?? "" }));

/** @type {(path: string, request?: {query?: object, body?: object}) => Promise<any>} */
export async function ask(path, { query, body } = {}) {
  const text = body && JSON.stringify(body);
  // `keepalive` lets a decision arrive even if the page is closed at once.
  const options = body ? { method: "POST", body: text, keepalive: text.length < 1000, headers: { "Content-Type": "application/json" } } : {};
  const response = await fetch(address(path, query), options).catch(() => null);
  $("offline").hidden = response !== null && response.status !== 403;
  if (!$("offline").hidden) throw new Error("vcprep is not answering, so that was not done.");
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return answer;
}

// fetch() tells nothing of an upload's progress.
export function upload(path, name, file, progressed) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("PUT", address(path, { name }));
    request.responseType = "json";
    request.upload.onprogress = (event) => progressed(event.loaded);
    request.onload = () => (request.status === 200 ? resolve(request.response) : reject(new Error(request.response?.error ?? "It was refused.")));
    request.onerror = () => reject(new Error("The copying was cut off. Check that the file can be opened and that vcprep still runs, and drop it again."));
    request.send(file);
  });
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  toast(plain(event.reason.message));
});

/** @param {Job | null} job */
export const isRunning = (job) => ["running", "stopping"].includes(job?.state);

export const redraw = () => dispatchEvent(new Event("redraw"));
