// vcprep's messages name its options. On the page they name the controls that do the same.

const CONTROLS = {
  "--preset cpu": "Model: the smallest", "--device cpu": "Device: the processor", "--from-scratch": "Begin a new model", "--trainer-path": "Its folder",
  "--separate": "Keep the band", "--transpose": "Pitch", "--clean": "Turn cleaning on", "--no-clean": "Turn cleaning off",
  "--voice all": "Keep everyone", "--speaker folders": "Make each folder a speaker",
};
const OPTION = new RegExp(`(?:\\b(add|give|use) )?\`?(${Object.keys(CONTROLS).join("|")})(?![\\w-])\`?`, "gi");
const POINTER_TO_COMMAND = /(?<=\.) `vcprep [^`]*`[^.]*\./g;

// A line that is a command to copy stays as it is.
/** @type {(text: string) => string} */
export const plain = (text) => text.split("\n").map((line) => (/vcprep \w+ \S+.* --/.test(line) ? line : line.replace(POINTER_TO_COMMAND, "")
  .replace(OPTION, (_, verb = "", option) => `${verb && (/^[A-Z]/.test(verb) ? "Choose " : "choose ")}“${CONTROLS[option]}”`))).join("\n");
