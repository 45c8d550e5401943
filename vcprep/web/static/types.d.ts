// What the server answers. Only the type checker reads this file.

interface Job {
  number: number; action: string; trainer?: string; original?: string;
  state: "waiting" | "running" | "stopping" | "done" | "stopped" | "failed";
  commands: string[]; error?: string; details?: string;
  messages: { text: string; level: string }[];
  warnings: string[];
  results: { text: string; value: any }[];
  losses: [step: number, loss: number][];
  progress?: { task: string; done: number; total: number; seconds_left?: number; detail: string };
}

interface Step { name: string; state: string; detail: string }

/** What a folder holds. For one that is a project, there is only `path` and `project`. */
interface Found {
  path: string; project?: string; name?: string;
  recordings?: number; bytes?: number; is_partial?: boolean; folders?: [name: string, recordings: number][];
}

interface Project {
  id: string; name: string; path: string;
  raw?: string; raw_is_gone: boolean; suggested_raw?: string; dropped: boolean; found?: Found;
  cut_off: string[]; // the actions that an earlier start of vcprep left unfinished
  contents: Contents;
  status?: { in_use: boolean; steps: Step[]; disk: { what: string; bytes: number; can_be_made_again: boolean }[] };
  status_command: string;
  approved: string[];
  models: Model[];
  conversions: { original: string; results: { label: string; path: string }[] }[];
  exports: { to: string; is_complete: boolean }[];
  choices: { trainers: { name: string; title: string; is_installable: boolean }[]; formats: [name: string, title: string][]; cards: string[] };
}

interface Model {
  run: string; trainer: string; title: string; step: number; use: string;
  speakers?: string[]; file?: string; pack?: string;
  comparison?: {
    verdict: string; original?: string;
    checkpoints: { step: number; score?: number; sample?: string; chosen: boolean; available: boolean; problem?: string }[];
  };
}

interface Offer { title: string; bytes: number; source: string; weights: string[]; licence: string; folder: string }

interface State {
  id?: string; step?: string; stamp?: string; isSaving: boolean; notCopied: string[];
  home?: { home: string; opened?: string; most_upload_bytes: number; projects: { id: string; name: string; path: string; doing?: string }[] };
  project?: Project;
  clips: Clip[];
  jobs: Job[];
  job?: Job; // the one that runs, or else the last that ended
  doctor?: Job;
}
