"""Files to and from the browser. None is read from outside a project, and none is ever replaced."""

import io
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response, StreamingResponse

from vcprep.runtime import files, wording
from vcprep.sources.source import MEDIA_SUFFIXES
from vcprep.web.names import numbered, safe_name

MOST_UPLOAD_BYTES = 20 * files.GB  # for each file
_SERVED = {*MEDIA_SUFFIXES, ".jpg", ".safetensors", ".zip"}
_TYPES = {".wav": "audio/wav", ".mp3": "audio/mpeg", ".flac": "audio/flac", ".jpg": "image/jpeg"}
_NEVER_IN_A_NAME = set("\\\0:" if os.name == "nt" else "\\\0")
_DEEPEST = 8
_BLOCK_BYTES = 2**20


def _within(root: Path, name: str) -> Path:
    """Resolve a name to a file inside the project. One that Windows would take for a server's is never looked up."""
    parts = name.split("/")
    is_plain = not any(part in ("", ".", "..") or set(part) & _NEVER_IN_A_NAME for part in parts)
    if is_plain and files.is_inside(path := root.joinpath(*parts), root) and os.path.exists(path):
        return path
    raise HTTPException(404, "There is no such file in this project. Reload the page.")


def send_file(root: Path, name: str, save_as: str | None = None) -> Response:
    if not (path := _within(root, name)).is_file() or (suffix := path.suffix.lower()) not in _SERVED:
        raise HTTPException(404, "vcprep serves only a project's sounds, pictures and models.")
    kind = _TYPES.get(suffix, "application/octet-stream")
    return FileResponse(path, media_type=kind, filename=save_as and safe_name(save_as))


class _Outbox(io.RawIOBase):
    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._parts.append(bytes(data))
        return len(data)

    def take(self) -> bytes:
        taken, self._parts = b"".join(self._parts), []
        return taken


def send_zip(root: Path, name: str) -> Response:
    """Send an export as a zip that is packed on the way, so it takes no disk and little memory."""
    from vcprep.exports.completion import is_complete

    if not is_complete(folder := _within(root, name)):
        raise HTTPException(409, "That export is not finished. Export again, and it goes on from where it stopped.")

    def blocks() -> Iterator[bytes]:
        with zipfile.ZipFile(outbox := _Outbox(), "w") as archive:
            for member, entry in files.list_files(folder):
                if entry.is_file(follow_symlinks=False) and not entry.name.startswith(".vcprep"):
                    info = zipfile.ZipInfo.from_file(entry.path, f"{folder.name}/{member}", strict_timestamps=False)
                    with open(entry.path, "rb") as source, archive.open(info, "w") as target:
                        while block := source.read(_BLOCK_BYTES):
                            target.write(block)
                            yield outbox.take()
        yield outbox.take()

    disposition = f"attachment; filename*=utf-8''{quote(files.encode(f'{root.name} for {folder.name}.zip'))}"
    return StreamingResponse(blocks(), media_type="application/zip", headers={"Content-Disposition": disposition})


async def receive_file(request: Request, top: Path, name: str) -> Path:
    """Streams the body to a new file below `top`. One that is cut off leaves nothing."""
    too_large = HTTPException(
        413,
        f"A dropped file may be {wording.size(MOST_UPLOAD_BYTES)} at most. Choose the folder that holds it instead.",
    )
    if (announced := int(request.headers.get("content-length", 0))) > MOST_UPLOAD_BYTES:
        raise too_large
    wanted = top.joinpath(*map(safe_name, name.split("/")[-_DEEPEST:]))
    if not files.is_inside(wanted.parent, top):
        raise HTTPException(400, f"{wanted.parent} is a link to elsewhere. Put the folder itself there.")
    files.require_space(top, announced, f"Copying {wanted.name}")
    target = next(path for path in numbered(wanted) if not os.path.lexists(path))
    with files.atomic_write(target) as file:
        async for block in request.stream():
            if file.tell() + len(block) > MOST_UPLOAD_BYTES:
                raise too_large
            await run_in_threadpool(file.write, block)
    return target
