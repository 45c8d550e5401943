"""The hub's real client, against a stand-in for the hub on loopback."""

import hashlib
import json
import os
import signal
import subprocess
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from huggingface_hub import constants
from serving import wait_for
from signals import VCPREP

from vcprep import Cancelled, VcprepError
from vcprep.models import separator
from vcprep.models.hub import DEFAULT_ENCODER, find_encoder
from vcprep.runtime.context import Context

COMMIT = "c" * 40


@pytest.fixture
def hub(tiny_whisper, tmp_path, monkeypatch):
    """Every name has the same files. While `flowing` is clear, weights stop halfway."""
    held = {name: (tiny_whisper / name).read_bytes() for name in ("config.json", "model.safetensors")}
    hub = SimpleNamespace(files=held, asked=[], agents=set(), flowing=threading.Event(), cache=tmp_path / "hub")
    hub.flowing.set()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            hub.asked.append(path := self.path.partition("?")[0])
            hub.agents.add(self.headers["User-Agent"])
            if "/tree/" in path:
                listed = [{"type": "file", "path": name, "size": len(data), "oid": "0"} for name, data in held.items()]
                data = json.dumps(listed).encode()
            elif path.startswith("/api/"):
                data = json.dumps({"id": "a/b", "sha": COMMIT, "siblings": [{"rfilename": n} for n in held]}).encode()
            else:
                data = held[path.rpartition("/")[2]]
            self.send_response(200)
            self.send_header("Content-Length", str(len(data)))
            self.send_header("ETag", hashlib.sha256(data).hexdigest())
            self.send_header("X-Repo-Commit", COMMIT)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(data[: len(data) // 2])
                if not path.endswith(".safetensors") or hub.flowing.wait(60):
                    self.wfile.write(data[len(data) // 2 :])

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.handle_error = lambda *_: None  # a stopped client breaks the pipe
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    for name, value in (("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}"), ("HF_HUB_CACHE", str(hub.cache))):
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(hub.cache))
    template = os.environ["HF_ENDPOINT"] + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("VCPREP_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("VCPREP_OFFLINE")
    yield hub
    hub.flowing.set()
    server.shutdown()


def unfinished(hub):
    return list(hub.cache.rglob("*.incomplete"))


def is_stalled(hub):
    return sum(path.endswith(".safetensors") for path in hub.asked) and len(unfinished(hub)) == 1


def test_an_encoder_comes_once_with_progress_as_events_and_no_telemetry(hub, capfd):
    events = []
    source = find_encoder(Context(on_event=events.append), "some/model")
    size = sum(map(len, hub.files.values()))
    assert (source.folder / "model.safetensors").read_bytes() == hub.files["model.safetensors"]
    assert (events[-1].done, events[-1].total, capfd.readouterr()) == (size, size, ("", ""))
    assert all("some/model" in path for path in hub.asked) and not any("torch" in agent for agent in hub.agents)
    hub.asked.clear()
    assert find_encoder(Context(), "some/model") == source and hub.asked == []


def test_a_stalled_download_stops_at_once_and_leaves_no_part_behind(hub):
    hub.flowing.clear()
    context, stopped_at = Context(), []

    def stop():
        wait_for(lambda: is_stalled(hub))
        stopped_at.append(time.monotonic())
        context.cancel.set()

    threading.Thread(target=stop, daemon=True).start()
    with pytest.raises(Cancelled):
        find_encoder(context, "some/model")
    assert time.monotonic() - stopped_at[0] < 3 and unfinished(hub) == []
    hub.flowing.set()
    assert find_encoder(Context(), "some/model").family == "whisper"


@pytest.mark.skipif(os.name == "nt", reason="needs SIGINT")
def test_ctrl_c_stops_a_stalled_download(hub, dataset):
    hub.flowing.clear()
    with subprocess.Popen([*VCPREP, "features", dataset, "--encoder", "some/model"], stderr=subprocess.PIPE) as command:
        wait_for(lambda: is_stalled(hub))
        command.send_signal(signal.SIGINT)
        assert command.wait(10) == 130
    assert unfinished(hub) == []


def test_offline_nothing_is_asked_for(hub, monkeypatch):
    monkeypatch.setenv("VCPREP_OFFLINE", "1")
    with pytest.raises(VcprepError, match=r"VCPREP_OFFLINE is set.*--encoder FOLDER"):
        find_encoder(Context(), "some/model")
    assert hub.asked == []


def test_a_namesake_in_the_current_folder_counts_only_if_it_is_a_model(hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (namesake := tmp_path / DEFAULT_ENCODER).mkdir(parents=True)
    (namesake / "config.json").write_text("{}", "utf-8")  # as a dataset has
    assert find_encoder(Context(), DEFAULT_ENCODER).folder.is_relative_to(hub.cache)
    with pytest.raises(VcprepError, match="not a Transformers model"):
        find_encoder(Context(), f"./{DEFAULT_ENCODER}")
    for name, data in hub.files.items():
        (namesake / name).write_bytes(data)
    assert find_encoder(Context(), DEFAULT_ENCODER).folder == namesake.resolve()


def test_demucs_comes_from_one_revision_and_must_have_its_hash(hub, monkeypatch):
    pytest.importorskip("demucs")
    hub.files[separator.WEIGHTS] = b"other weights"
    with pytest.raises(VcprepError, match="not its makers' file"):
        separator.find_weights(Context())
    assert hub.asked == [f"/adefossez/HTDemucs-ft/resolve/d74ac89c3a1e874fc78f152555cf4d8533f06cd4/{separator.WEIGHTS}"]
    monkeypatch.setattr(
        separator, "PINNED", replace(separator.PINNED, sha256=hashlib.sha256(b"other weights").hexdigest())
    )
    assert separator.find_weights(Context()).read_bytes() == b"other weights"
