
// Talking to the server. Every request carries the token of the page's own address.

const token = new URLSearchParams(location.search).get("token");
const state = { id: null, step: null, home: null, project: null, clips: [], job: null, stamp: null, isSaving: false, doctor: null };

function address(path, query = {}) {
  return `/api/${path}?${new URLSearchParams([...(Array.isArray(query) ? query : Object.entries(query)), ["token", token]])}`;
}

const inProject = (path) => `projects/${state.id}/${path}`;

function fileUrl(path, more = {}) {
  return address(inProject("file"), { path, ...more });
}

async function ask(path, { query, body } = {}) {
  const text = body && JSON.stringify(body);
  // `keepalive` lets a decision arrive even if the page is closed at once.
  const options = body ? { method: "POST", body: text, keepalive: text.length < 1000, headers: { "Content-Type": "application/json" } } : {};
  const response = await fetch(address(path, query), options).catch(() => null);
  $("offline").hidden = response !== null && response.status !== 403;
  if (!$("offline").hidden) throw new Error("vcprep is not answering, so that was not done.");
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

// fetch() tells nothing of an upload's progress.
function upload(path, name, file, progressed) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("PUT", address(path, { name }));
    request.responseType = "json";
    request.upload.onprogress = (event) => progressed(event.loaded);
    request.onload = () => (request.status === 200 ? resolve(request.response) : reject(new Error(request.response?.error ?? `${name} was refused.`)));
    request.onerror = () => reject(new Error(`${name} could not be copied. It may be over ${state.home.upload_limit}, or the disk may be full.`));
    request.send(file);
  });
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  toast(event.reason.message);
});

const isRunning = (job) => ["running", "stopping"].includes(job?.state);

async function startJob(request) {
  showJob(await ask(inProject("jobs"), { body: request }));
  scrollTo({ top: 0 });
}
