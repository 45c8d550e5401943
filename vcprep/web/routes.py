"""The requests that the page makes."""

import json
import secrets
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from importlib import import_module
from inspect import iscoroutinefunction
from pathlib import Path
from typing import Any, TypeVar

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

import vcprep
from vcprep.dataset.folder import is_dataset
from vcprep.dataset.journal import parse
from vcprep.errors import UsageError, VcprepError
from vcprep.runtime import files
from vcprep.runtime.failures import as_vcprep_error
from vcprep.runtime.shell import shown
from vcprep.web import actions, mending, transfers
from vcprep.web.decisions import Action, DecisionQueue
from vcprep.web.jobs import Jobs
from vcprep.web.models import EXPORTS, ORIGINALS
from vcprep.web.names import numbered, safe_name, typed_path
from vcprep.web.notes import change_notes
from vcprep.web.page import page, report
from vcprep.web.projects import Project, ProjectGoneError, Projects
from vcprep.web.recordings import FolderWatch, look_into, recording_paths, survey

T = TypeVar("T")
_MOST_BODY_BYTES = 8 * 2**20
_MACHINE = "machine"  # owns the doctor's job


@dataclass(frozen=True)
class _NewProject:
    folder: str | None = None
    name: str = ""


@dataclass(frozen=True)
class _Name:
    name: str


@dataclass(frozen=True)
class _Examination:
    fix: bool = False


@dataclass(frozen=True)
class _JobNumber:
    number: int


@dataclass(frozen=True)
class _Decision:
    clips: list[str]
    action: Action


@dataclass(frozen=True)
class _Correction:
    id: str
    text: str | None


def _viewing() -> Any:
    """Import the module on first use, so that the page is up before the pipeline is loaded."""
    return import_module("vcprep.pipeline.viewing")


def _quietly(event: object) -> None:
    """Ignore an event: short calls have nothing to tell that their result does not."""


def _json(value: object, status: int = 200) -> Response:
    return Response(json.dumps(value, separators=(",", ":")), status, media_type="application/json")


async def _body(request: Request, kind: type[T]) -> T:
    data = bytearray()
    async for block in request.stream():
        if len(data := data + block) > _MOST_BODY_BYTES:
            raise HTTPException(413, "That is too much at once. Do it in parts.")
    try:
        return parse(bytes(data), kind)
    except ValueError as error:
        raise UsageError(f"The page sent something that vcprep does not understand ({error}). Reload it.") from None


class Api:
    """A method gets the request, and its body if the route names a type for that."""

    def __init__(self, projects: Projects, jobs: Jobs) -> None:
        self._projects, self._jobs = projects, jobs
        self._queues: dict[str, DecisionQueue] = {}
        self._watch, self._id = FolderWatch(), secrets.token_hex(8)

    def _project(self, request: Request) -> Project:
        return self._projects.get(request.path_params["project"])

    def _queue(self, project: Project) -> DecisionQueue:
        return self._queues.setdefault(project.id, DecisionQueue(project.root))

    def _idle(self, request: Request) -> Project:
        if self._jobs.unfinished((project := self._project(request)).id):
            raise VcprepError("vcprep is working on this project. Wait for that to finish, or press Stop in it.")
        self._queue(project).store()
        return project

    def _note_jobs(self, project: Project) -> None:
        """Store what runs or waits, so that after a power cut the page can tell what did not finish."""

        def unfinished() -> list[str]:
            return [job.request.action for job in self._jobs.unfinished(project.id)]

        with suppress(VcprepError, OSError):
            change_notes(project.root, lambda notes: replace(notes, unfinished=unfinished(), server=self._id))

    def home(self, request: Request) -> object:
        listed = [
            {"id": each.id, "name": each.root.name, "path": each.path, "doing": self._jobs.doing(each.id)}
            for each in self._projects.all()
        ]
        return {
            "home": str(self._projects.home),
            "opened": (opened := self._projects.opened) and opened.id,
            "projects": listed,
            "most_upload_bytes": transfers.MOST_UPLOAD_BYTES,
        }

    def doctor(self, request: Request) -> object:
        return jobs[-1] if (jobs := self._jobs.snapshots(_MACHINE)) else self.examine(request, _Examination())

    def examine(self, request: Request, asked: _Examination) -> object:
        if asked.fix and not (self._jobs.is_idle() or self._jobs.doing(_MACHINE)):
            raise VcprepError("A project is being worked on, with the programs that this replaces. Stop that first.")
        call = actions.Call("doctor", options={"fix": True, "yes": True} if asked.fix else {})
        self._jobs.add(_MACHINE, actions.Request("fix" if asked.fix else "doctor"), lambda: [call])
        return self._jobs.snapshots(_MACHINE)[-1]

    def load(self, request: Request) -> object:
        return _viewing().machine_load()

    def folders(self, request: Request) -> object:
        return look_into(typed_path(request.query_params.get("path") or "~"))

    def found(self, request: Request) -> object:
        """Say what a folder holds, and which project it is or belongs to."""
        folder = typed_path(request.query_params.get("path", ""))
        about = {"path": str(folder), "project": (project := self._projects.for_folder(folder)) and project.root.name}
        if is_dataset(folder):
            return about
        if not project:
            self._projects.check_recordings(folder)
        return about | survey(folder) | {"name": folder.stem}

    def create(self, request: Request, new: _NewProject) -> object:
        if folder := typed_path(new.folder) if new.folder else None:
            if project := self._projects.for_folder(folder):
                return {"id": self._projects.remember(project).id}
            self._projects.check_recordings(folder)
        return {"id": self._projects.create(new.name, folder).id}

    def rename(self, request: Request, new: _Name) -> object:
        return {"id": self._projects.rename(self._idle(request), new.name).id}

    def delete(self, request: Request) -> object:
        self._projects.delete(self._idle(request))
        return {}

    def acknowledge(self, request: Request) -> object:
        self._note_jobs(self._project(request))
        return {}

    def project(self, request: Request) -> object:
        from vcprep.web.contents import project_contents

        return project_contents(self._project(request), self._id)

    def status(self, request: Request) -> object:
        """Apart from the project, since it looks at every file, and the page can be used meanwhile."""
        return asdict(vcprep.status(self._project(request).root, on_event=_quietly))

    def offer(self, request: Request) -> object:
        from vcprep.web.contents import offer_if_missing

        return offer_if_missing(self._project(request), request.query_params.get("trainer", ""))

    def pulse(self, request: Request) -> object:
        """Answer the page's poll. `stamp` changes with the dataset and its recordings, whoever changes them."""
        project = self._project(request)
        queue, raw = self._queue(project), recording_paths(project.root).raw
        return {
            "id": project.id,
            "is_saving": queue.is_saving,
            "failure": queue.failures.pop(0) if queue.failures else None,
            "jobs": self._jobs.snapshots(project.id),
            "stamp": f"{_viewing().stamp_of(project.root)} {raw and self._watch.stamp(raw)}",
        }

    def start(self, request: Request, asked: actions.Request) -> object:
        project = self._project(request)
        if asked.only_show:
            return {"commands": [call.command for call in actions.calls_for(project, asked)]}
        if (raw := asked.raw) and recording_paths(project.root).is_new:
            change_notes(project.root, lambda notes: replace(notes, raw=str(typed_path(raw))))

        def plan() -> list[actions.Call]:
            self._queue(project).store()  # the job must not begin with a clip that was just excluded
            return actions.calls_for(project, asked)

        self._jobs.add(project.id, asked, plan, lambda: self._note_jobs(project))
        return self._jobs.snapshots(project.id)

    def stop(self, request: Request, job: _JobNumber) -> object:
        self._jobs.stop(owner := self._project(request).id, job.number)
        return self._jobs.snapshots(owner)

    async def decide(self, request: Request, decision: _Decision) -> object:
        project = self._project(request)
        queue = self._queue(project)
        queue.add(decision.clips, decision.action)  # here, and not in a thread, so that they keep their order
        threading.Thread(target=queue.store, daemon=False).start()  # it ends even if the server is closed
        command = shown(["vcprep", decision.action, project.path, *decision.clips[:3]])
        return {"command": decision.action in vcprep.__all__ and command + " ..." * (len(decision.clips) > 3)}

    def correct(self, request: Request, typed: _Correction) -> object:
        root = self._project(request).path
        result = vcprep.correct(root, typed.id, typed.text, undo=typed.text is None, on_event=_quietly)
        last = ["--undo"] if typed.text is None else ["--"] * typed.text.startswith("-") + [typed.text]
        return asdict(result) | {"command": shown(["vcprep", "correct", root, typed.id, *last])}

    def mend(self, request: Request, asked: mending.Mend) -> object:
        return mending.mend(self._idle(request).path, asked)

    def unmend(self, request: Request, asked: mending.Step) -> object:
        return mending.undo(self._idle(request).path, asked)

    def waveform(self, request: Request) -> object:
        return _viewing().waveform(self._project(request).root, request.query_params.getlist("clip"))

    def file(self, request: Request) -> object:
        asked = request.query_params
        return transfers.send_file(self._project(request).root, asked.get("path", ""), asked.get("save_as"))

    def export(self, request: Request) -> object:
        name = safe_name(request.query_params.get("to", ""))
        return transfers.send_zip(self._project(request).root, f"{EXPORTS}/{name}")

    async def add_recording(self, request: Request) -> object:
        found = recording_paths((project := self._project(request)).root)
        if not (found.dropped and found.raw):
            raise VcprepError("vcprep only reads this project's recordings. Put new ones in their folder yourself.")
        # It must not pass for a new version of a recording that was deleted.
        name, raw = request.query_params.get("name", ""), Path(found.raw)
        taken = await run_in_threadpool(_viewing().recording_names, project.root)
        if name in taken:
            name = next(path.as_posix() for path in numbered(Path(name)) if path.as_posix() not in taken)
        return {"name": (await transfers.receive_file(request, raw, name)).name}

    async def add_original(self, request: Request) -> object:
        root = self._project(request).root
        # Each gets a stem of its own, since that names its conversion.
        name, folder = Path(safe_name(request.query_params.get("name", ""))), root / ORIGINALS
        taken = {Path(each).stem.casefold() for each, _ in files.list_files(folder)}
        free = next(path for path in numbered(name) if path.stem.casefold() not in taken)
        return {"name": (await transfers.receive_file(request, root, f"{ORIGINALS}/{free}")).name}


def _endpoint(method: Callable[..., Any], body: type | None) -> Callable[[Request], Awaitable[Response]]:
    async def answer(request: Request) -> Response:
        try:
            arguments = (request, await _body(request, body)) if body else (request,)
            result = await (
                method(*arguments) if iscoroutinefunction(method) else run_in_threadpool(method, *arguments)
            )
        except HTTPException as refusal:
            return _json({"error": refusal.detail}, refusal.status_code)
        except ClientDisconnect:
            return _json({"error": "The upload was cut off."}, 400)
        except Exception as error:
            status = 410 if isinstance(error, ProjectGoneError) else 400
            return _json({"error": str(error if isinstance(error, VcprepError) else as_vcprep_error(error))}, status)
        return result if isinstance(result, Response) else _json(result)

    return answer


def application(projects: Projects, jobs: Jobs) -> Starlette:
    api, one = Api(projects, jobs), "/api/projects/{project}"
    table: list[tuple[str, str, Callable[..., Any], type | None]] = [
        ("GET", "/", lambda request: page(), None),
        ("GET", "/api/home", api.home, None),
        ("GET", "/api/doctor", api.doctor, None),
        ("POST", "/api/doctor", api.examine, _Examination),
        ("GET", "/api/load", api.load, None),
        ("GET", "/api/folders", api.folders, None),
        ("GET", "/api/found", api.found, None),
        ("POST", "/api/projects", api.create, _NewProject),
        ("GET", one, api.project, None),
        ("GET", f"{one}/status", api.status, None),
        ("POST", f"{one}/name", api.rename, _Name),
        ("POST", f"{one}/delete", api.delete, None),
        ("GET", f"{one}/report", lambda request: report(projects.get(request.path_params["project"]).root), None),
        ("POST", f"{one}/acknowledge", api.acknowledge, None),
        ("GET", f"{one}/offer", api.offer, None),
        ("GET", f"{one}/pulse", api.pulse, None),
        ("POST", f"{one}/jobs", api.start, actions.Request),
        ("POST", f"{one}/stop", api.stop, _JobNumber),
        ("POST", f"{one}/decisions", api.decide, _Decision),
        ("POST", f"{one}/text", api.correct, _Correction),
        ("POST", f"{one}/mend", api.mend, mending.Mend),
        ("POST", f"{one}/unmend", api.unmend, mending.Step),
        ("GET", f"{one}/waveform", api.waveform, None),
        ("GET", f"{one}/file", api.file, None),
        ("GET", f"{one}/export", api.export, None),
        ("PUT", f"{one}/recordings", api.add_recording, None),
        ("PUT", f"{one}/originals", api.add_original, None),
    ]
    return Starlette(routes=[Route(path, _endpoint(do, body), methods=[verb]) for verb, path, do, body in table])
