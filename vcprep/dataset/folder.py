"""The dataset folder: finding and creating it, and reading what it holds."""

import json
import os
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from vcprep.dataset import locks
from vcprep.dataset.journal import Journal, parse, read_record
from vcprep.dataset.records import OPTIONAL_SETTINGS, Choices, Clip, Origin, SliceSettings, SourceRecord
from vcprep.errors import UsageError, VcprepError
from vcprep.runtime import files, temporary
from vcprep.runtime.output_folder import OutputFolder

FORMAT = 3
MARKER = "dataset.json"
SYSTEM_CLUTTER = (".DS_Store", "Thumbs.db", "desktop.ini")


@dataclass(frozen=True)
class _Marker:
    vcprep_format: int | float | str | None = None
    settings: files.JsonObject | None = None


def is_dataset(folder: Path) -> bool:
    try:
        return parse((folder / MARKER).read_bytes(), _Marker).vcprep_format is not None
    except (OSError, ValueError):
        return os.path.isfile(folder / MARKER) and (folder / "records").is_dir()  # ours, but damaged: `open` says how


def find_dataset(given: str | os.PathLike[str] | None) -> Path:
    """Return the folder given; else the current folder, or the one dataset directly under it."""
    if given is not None:
        if not is_dataset(Path(given)):
            raise VcprepError(f"{given} is not a vcprep dataset. Make one with: vcprep slice RAW OUT")
        return Path(given)
    if is_dataset(Path()):
        return Path()
    found = sorted(folder for folder in Path().iterdir() if os.path.isdir(folder) and is_dataset(folder))
    if len(found) == 1:
        return found[0]
    if found:
        raise VcprepError(f"There are several datasets here: {', '.join(map(str, found))}. Name the one you mean.")
    raise VcprepError("There is no dataset in this folder. Name one, or make one with: vcprep slice RAW OUT")


class Dataset:
    def __init__(self, root: Path, audio_root: Path | None = None) -> None:
        """`audio_root` holds the clips, where `root` is only a working copy of a read-only dataset's records."""
        self.root = root.resolve()
        self.audio_root = audio_root or self.root
        if (self.root / "records").is_symlink():
            raise VcprepError(f"{root / 'records'} is a link to elsewhere. Put the folder itself there.")
        self.decisions_file = self.root / "decisions.jsonl"
        self.slices = Journal(self.root / "records" / "slices.jsonl", SourceRecord)
        self.origin_file, self._choices_file = (
            self.root / "records" / name for name in ("origin.json", "choices.json")
        )
        self.changed = False  # whether the manifest is behind the records
        self.added: set[str] = set()  # the keys of new records, where the manifest lacks nothing else
        try:
            stored = parse(files.read_bytes(self.root / MARKER), _Marker)
            files.check_format(root / MARKER, stored.vcprep_format, FORMAT)
            self.settings = parse(json.dumps(stored.settings), SliceSettings, strict=False)
        except (ValueError, UsageError) as error:
            raise VcprepError(f"{root / MARKER} was changed by hand ({error}). Undo that change.") from None
        self.is_older = stored.vcprep_format != FORMAT
        self._sources: dict[str, SourceRecord] | None = None
        self.digests: set[str] | None = None  # of its clips, where it is only an excerpt
        self._damaged: list[tuple[int, str]] = []

    @staticmethod
    def create(root: Path) -> None:
        """Make an empty dataset, unless there is one already."""
        if is_dataset(root):
            return
        if root.exists() and not root.is_dir():
            raise VcprepError(f"{root} is a file. OUT must be a new or empty folder.")
        present = set(os.listdir(root) if root.exists() else ()) - {*SYSTEM_CLUTTER, locks.WORKING, locks.WRITING}
        if foreign := [name for name in present if not name.endswith(temporary.SUFFIX)]:
            raise VcprepError(
                f"{root} already holds files that are not a vcprep dataset, such as {min(foreign)}. "
                "Nothing was touched. Choose a new or empty folder as OUT."
            )
        write_marker(root, SliceSettings())

    def change_choices(self, **changes: Any) -> None:
        self.store_choices(replace(self.choices, **changes))

    def output_folder(self, warn: Callable[[str], None] = warnings.warn) -> OutputFolder:
        return OutputFolder(self.root, warn, self.root / "records" / "written.json", trusting=True)

    def store_settings(self, settings: SliceSettings) -> None:
        if settings != self.settings:
            write_marker(self.root, settings)
            self.settings = settings

    @property
    def origin(self) -> Origin:
        return read_record(self.origin_file, Origin)

    @property
    def choices(self) -> Choices:
        return read_record(self._choices_file, Choices)

    def store_choices(self, choices: Choices) -> None:
        if choices != self.choices:
            files.write_json(self._choices_file, choices)

    @property
    def sources(self) -> dict[str, SourceRecord]:
        """The newest record of each source, by key."""
        if self._sources is None:
            self._damaged = []
            self._sources = {record.key: record for record in self.slices.read(self._damaged)}
        return self._sources

    @property
    def damaged_lines(self) -> list[tuple[int, str]]:
        """The unreadable lines of the slicing journal. None count while slicing is unfinished, which may tear one."""
        return self._damaged if self.sources is not None and self._damaged and self.origin.finished else []

    def reread(self) -> None:
        """Forget the cached records, which another command may have changed."""
        self._sources = None

    def rewrite_records(self) -> None:
        self.slices.rewrite(self.sorted_sources())
        self._damaged, self.changed = [], True

    def sort_added(self, keys: set[str]) -> None:
        """Do as `rewrite_records` would, where only these records were appended, and the manifest was current."""
        self.slices.sort("key")
        self.added |= keys

    def sorted_sources(self) -> list[SourceRecord]:
        sources = self.sources
        return [sources[key] for key in sorted(sources)]

    def clips(self) -> list[Clip]:
        return [clip for record in self.sorted_sources() for clip in record.clips]

    def clip_file(self, clip: Clip) -> Path:
        return self.audio_root / clip.path

    def run_folder(self, trainer: str) -> Path:
        return self.root / "runs" / trainer


def write_marker(root: Path, settings: SliceSettings) -> None:
    stored = {name: value for name, value in asdict(settings).items() if value or name not in OPTIONAL_SETTINGS}
    files.write_json(root / MARKER, {"vcprep_format": FORMAT, "settings": stored})
