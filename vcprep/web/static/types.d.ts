// What the server answers. Only the type checker reads this file.

interface Job {
  number: number; action: string; state: "running" | "stopping" | "done" | "stopped" | "failed";
  commands: string[]; error?: string; details?: string;
  messages: { text: string; level: string }[];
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
  conversions: [original: string, converted: string][];
  exports: string[];
}

interface State {
  id?: string; step?: string; stamp?: string; isSaving: boolean;
  home?: { home: string; opened?: string; upload_limit: string; projects: { id: string; name: string; path: string; job?: Job }[] };
  project?: Project;
  clips: Clip[];
  job?: Job;
  doctor?: Job;
}
