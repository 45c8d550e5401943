// What `gather_contents` hands to both pages. Only the type checker reads this file.

type Clip = {
  id: string; path: string; digest: string; speaker: string; source: string; start: number; duration: number;
  lufs: number; pitch_median_hz?: number; snr_db?: number; bandwidth_hz?: number; voice_distance?: number; flags: string[]; kept: boolean;
  excluded_because?: string; heard_as?: string; cleaned: string[]; uncleaned?: string; duplicate_of?: string;
  text?: string; text_from?: string; text_doubt?: string;
  approved?: boolean; // only in `vcprep ui`: the user reviewed it, and kept it
};

interface CoveredPitch { low_hz: number; high_hz: number; low_note: string; high_note: string }

interface Verdict {
  speakers: { name: string; seconds: number; sound_seconds: number; verdict: string; pitch_range?: CoveredPitch }[];
  flags: Record<string, number>;
  fixes: { problem: string; remedy: string; flag?: string }[];
  notes: string[];
  commands: string[];
  unchecked?: string;
}

interface Summary {
  files: number; denoised: number; notes: string[]; others: Record<string, number>; unselected: Record<string, number>;
  seconds_in: number; seconds_kept: number; seconds_excluded: number; seconds_no_voice: number;
  seconds_silence: number; seconds_left_out: number;
  problems: { source: string; reason: string; status: string }[]; all_problems: number;
}

interface Run {
  trainer: string; steps?: number; stopped?: string; model?: string; model_file?: string; samples: string[];
  history?: { step: number; train: number; validation: number }[];
  curve?: [step: number, loss: number][];
}

interface Contents {
  columns: string[]; clips: unknown[][]; all_clips: number; is_checked: boolean;
  sources: [name: string, seconds: number][];
  pictures: string;
  flags: Record<string, string[]>;
  settings: { voice?: string; speaker?: string; by_folder: boolean; clean: boolean; sentences: boolean };
  verdict: Verdict;
  summary: Summary;
  people: { name: string; seconds: number; path: string; start: number; end: number }[];
  target?: string;
  must_choose: boolean;
  joined: string[][];
  cleaned: [before: string, after: string][];
  config: any; // as the user left config.json
  runs: Run[];
  // Only in report.html:
  reel?: string;
  root?: { path: string; quoted: string };
}

/** What differs between the two pages' tables: cells, and who is told what the user did. */
interface PageParts {
  leadTitle: string;
  lead(clip: Clip): Node;
  text?(clip: Clip): Node;
  tools: Node | Node[];
  changed?(page: Clip[]): void;
  turned?(): void; // by Previous or Next
  /** Sorted by doubt, clips come in the order of this first, highest first. */
  urgency?(clip: Clip): number;
  focused?(clip: Clip): void;
}
