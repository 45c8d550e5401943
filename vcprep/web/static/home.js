// The start page: a new project, the earlier ones, and this machine.

import { card, make, quiet, split } from "dom.js";
import { state } from "api.js";
import { actions, button, dropZone, size } from "widgets.js";
import { JOB_TITLES } from "job.js";
import { machineFindings } from "machine.js";
import { openFolder, projectButtons, startFromFiles } from "projects.js";

export function homeScreen() {
  const { home, projects, most_upload_bytes } = state.home;
  const entry = (project) => make("div.entry.project", {},
    make("a.grow", { href: `#${project.id}/${project.doing === "train" ? "train" : "overview"}` }, make("strong", {}, make("bdi", {}, project.name)), make("br"), make("span.quiet", {}, project.path)),
    project.doing ? make("span.pill", {}, JOB_TITLES[project.doing]) : projectButtons(project));
  return [
    card("Start with your recordings",
      dropZone("Drop podcasts, streams, videos or songs here. Music and other people in them are fine.",
        { multiple: true, label: "Choose files", more: make("button.primary", { onclick: openFolder }, "Choose a folder") }, startFromFiles),
      quiet(`Ten minutes of one voice is good, and half a minute will do to try. Your recordings are never changed, and nothing leaves this computer. Dropped files, of up to ${size(most_upload_bytes)} each, are copied to ${home}.`),
      quiet("Clone a voice only with its owner's consent.")),
    split(
      card("Your projects", projects.length ? make("div.scrolls", { id: "projects" }, projects.map(entry)) : quiet("There are none yet."),
        actions(button("Open one from elsewhere", openFolder))),
      make("section.card", { id: "machine" }, machineFindings())),
  ];
}
