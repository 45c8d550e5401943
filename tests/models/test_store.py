"""Downloads, from a server on loopback."""

import hashlib
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from signals import cli, said

import vcprep
from vcprep.models import download, store
from vcprep.runtime.context import Context

DATA = bytes(range(256)) * 2000


@pytest.fixture
def served(tmp_path, monkeypatch):
    """Gives the model at a path of the server's, and the paths that were asked for."""
    asked, over = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            if self.path == "/silent":
                return over.wait(20)
            if self.path == "/late" and len(asked) < 4:
                return self.send_error(503)
            start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if self.path == "/breaking" else 0
            self.send_response(404 if self.path == "/gone" else 206 if start else 200)
            self.send_header("Content-Length", str(len(DATA) - start))
            self.end_headers()
            sent = {"/short": DATA[:1000], "/other": DATA[::-1], "/breaking": DATA[start : start + 2**16]}
            self.wfile.write(DATA[: 2**16] if asked == ["/unranged"] else sent.get(self.path, DATA))

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.delenv("VCPREP_OFFLINE")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("VCPREP_CACHE", str(tmp_path))
    monkeypatch.setattr(download, "_TIMEOUTS_S", (1, 0.5))
    monkeypatch.setattr(download, "_PAUSE_S", 0.01)
    address, digest = f"http://127.0.0.1:{server.server_port}", hashlib.sha256(DATA).hexdigest()
    yield lambda path: store.ModelFile("m.onnx", address + path, digest, len(DATA), "M by its makers, under MIT"), asked
    over.set()
    server.shutdown()


def test_a_model_is_fetched_once_with_progress_and_its_licence_and_again_when_damaged(served):
    (model, asked), events = served, []
    (path,) = store.fetch(Context(on_event=events.append), [model("/good")])
    assert path.read_bytes() == DATA
    assert "under MIT" in events[0].text
    assert (events[-1].done, events[-1].ended) == (len(DATA), True)
    store.fetch(Context(), [model("/good")])
    assert len(asked) == 1
    path.write_bytes(DATA[:-1])
    assert store.fetch(Context(), [model("/good")])[0].read_bytes() == DATA


@pytest.mark.parametrize(("path", "requests"), [("/late", 4), ("/breaking", 8), ("/unranged", 2)])
def test_a_bad_line_is_tried_again_and_from_where_it_broke(served, path, requests):
    model, asked = served
    assert store.fetch(Context(), [model(path)])[0].read_bytes() == DATA
    assert len(asked) == requests


@pytest.mark.parametrize(("path", "requests"), [("/short", 2), ("/other", 1), ("/gone", 1), ("/silent", 2)])
def test_a_failed_download_leaves_nothing_and_says_what_to_put_where(served, tmp_path, path, requests):
    (model, asked), began = served, time.monotonic()
    for _ in range(2):
        with pytest.raises(vcprep.VcprepError, match="VCPREP_MODELS") as failure:
            store.fetch(Context(), [model(path)], optional=True)
        assert model(path).url in str(failure.value)
    assert len(asked) == requests  # a command that can do without does not wait twice
    assert time.monotonic() - began < 15
    assert [each.name for each in (tmp_path / "models").iterdir()] == ["last-failure"]
    assert store.fetch(Context(), [model("/good")])


def test_a_given_file_is_used_if_it_is_the_makers(served, tmp_path, monkeypatch):
    model, asked = served
    monkeypatch.setenv("VCPREP_MODELS", str(tmp_path))
    (given := tmp_path / "m.onnx").write_bytes(DATA)
    assert store.fetch(Context(), [model("/good")]) == [given]
    given.write_bytes(b"a pickle")
    with pytest.raises(vcprep.VcprepError, match="not its makers' file"):
        store.fetch(Context(), [model("/good")])
    assert asked == []


@pytest.mark.parametrize("flags", [["--voice", "main"], ["--clean"]])
def test_without_models_the_flags_fail_before_anything_is_made(_sliced, tmp_path, flags):
    done = cli("slice", _sliced.with_name("raw"), tmp_path / "out", *flags)
    assert done.returncode == 1
    assert "VCPREP_MODELS" in done.stderr
    assert store.SPEAKERS.url in done.stderr
    assert not (tmp_path / "out").exists()


def test_without_models_the_report_says_what_it_could_not_check(dataset):
    text = str(vcprep.report(dataset))
    assert "Not checked: music, no-voice, reverb" in text
    assert "No doubtful clips" not in text
    assert said(vcprep.report, dataset) == ""
