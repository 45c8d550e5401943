"""report.html: one static page that works offline from the dataset folder."""

import io
import json
import warnings
from collections.abc import Sequence

import jinja2

from vcprep.audio import wav
from vcprep.dataset.decisions import kept_clips
from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import Clip
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.runtime.names import fingerprint
from vcprep.runtime.output_folder import OutputFolder
from vcprep.runtime.shell import shown
from vcprep.stages.report.contents import gather_contents
from vcprep.stages.report.edition import note_edition
from vcprep.stages.report.parts import TEMPLATES, module_tags, template
from vcprep.stages.report.verdict import Verdict

_REEL = "report-reel.wav"
_REEL_PIECES, _REEL_PIECE_MS = 15, 3700


def write_report(context: Context, dataset: Dataset) -> Verdict:
    output, (contents, verdict) = dataset.output_folder(context.warn), gather_contents(dataset)
    has_reel = _write_reel(output, dataset, kept_clips(dataset))
    page, edition = render_report(dataset, contents | {"reel": _REEL if has_reel else None})
    output.write_text(dataset.root / "report.html", page)
    note_edition(dataset, edition)
    return verdict


def render_report(dataset: Dataset, contents: files.JsonObject, nonce: str = "") -> tuple[str, str]:
    """Return the page, and the fingerprint of what it shows."""
    contents = contents | {"root": {"path": str(dataset.root), "quoted": shown([dataset.root])}}
    # With no "<" in it, no name can end the script element or open a comment.
    data = json.dumps(contents, separators=(",", ":")).replace("<", "\\u003c")
    page = jinja2.Template(template("report.html"), autoescape=True).render(
        name=dataset.root.name,
        edition=(edition := fingerprint(data)),
        style=template("shared.css"),
        scripts=module_tags("report.js", TEMPLATES, nonce=nonce),
        data=data,
        nonce=nonce,
    )
    return page, edition


def _write_reel(output: OutputFolder, dataset: Dataset, clips: Sequence[Clip]) -> bool:
    """Write about a minute of sound, drawn evenly from the kept clips."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it looks for ffmpeg, which WAV files do not need
        from pydub import AudioSegment

    reel, rate = AudioSegment.empty(), dataset.settings.sample_rate
    count = min(len(clips), _REEL_PIECES)
    for index in range(count):
        samples = wav.to_pcm16(wav.read_clip(dataset.clip_file(clips[index * len(clips) // count]), rate))
        piece = AudioSegment(samples.tobytes(), sample_width=2, frame_rate=rate, channels=1)
        piece = piece[: _REEL_PIECE_MS * _REEL_PIECES // count]
        reel += piece.fade_out(80) + AudioSegment.silent(300, piece.frame_rate)
    if count:
        reel.export(written := io.BytesIO(), "wav")
        output.write_bytes(dataset.root / _REEL, written.getvalue())
    return count > 0
