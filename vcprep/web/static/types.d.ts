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

interface Project {
  name: string; dropped: boolean; raw?: string; raw_is_gone?: boolean;
  contents?: Contents;
  status?: {
    in_use: boolean; bytes: number;
    steps: { name: string; state: string; detail: string }[];
    disk: { what: string; bytes: number; can_be_made_again: boolean }[];
  };
  status_command: string;
  approved?: string[];
  conversions: [original: string, converted: string][];
  exports: string[];
}

interface State {
  id?: string; step?: string; stamp?: string; isSaving: boolean;
  home?: { home: string; opened?: string; upload_limit: string; projects: { id: string; name: string; path: string; doing?: string }[] };
  project?: Project;
  clips: Clip[];
  jobs: Job[];
  job?: Job; // the one that runs, or else the last that ended
  doctor?: Job;
}
