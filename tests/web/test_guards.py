"""Whom the server answers, and what it reads and writes."""

import io
import os
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import psutil
import pytest
from serving import has_ended, serve
from signals import manifest

from vcprep.runtime.shell import starters
from vcprep.web.projects import Projects
from vcprep.web.routes import application
from vcprep.web.transfers import MOST_UPLOAD_BYTES


def test_every_route_needs_the_token_a_loopback_host_and_its_own_origin(server, dataset):
    routes = application(Projects(dataset), None).routes
    for route in routes:
        path = route.path.replace("/api/projects/{project}", server.project)
        for method in route.methods:
            for wrong in (
                {"token": ""},
                {"token": server.token[:-1] + "\u00e9"},
                {"headers": {"Host": f"example.test:{server.port}"}},
                {"headers": {"Origin": "http://127.0.0.1:1"}},
                {"headers": {"Origin": "null"}},
            ):
                assert server.request(method, path, **wrong)[0] == 403, (path, wrong)
    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert len(routes) > 10 and server.request("GET", "/", headers=tunnel)[0] == 200


def test_it_listens_on_loopback_at_a_free_port_with_a_new_token(server, dataset):
    with serve(dataset, server.port) as second:
        assert second.port != server.port and second.token != server.token
        assert second.request("GET", "/", token=server.token)[0] == 403
        own = [
            each for p in (psutil.Process(second.process.pid), *second.descendants()) for each in p.net_connections()
        ]
        assert {each.laddr.ip for each in own if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_the_server_does_not_import_torch():
    code = "import sys, vcprep.web.contents, vcprep; vcprep.ui, vcprep.status, vcprep.exclude, vcprep.correct"
    assert subprocess.run([sys.executable, "-c", f"{code}; sys.exit('torch' in sys.modules)"]).returncode == 0


def test_no_file_outside_a_project_is_served(server, dataset):
    (secret := dataset.parent / "secret.wav").write_bytes(b"secret")
    names = ["../secret.wav", "clips/../../secret.wav", "..\\secret.wav", str(secret), "report.html", "", "a\0.wav"]
    if os.name == "posix":
        (dataset / "link.wav").symlink_to(secret)
        (dataset / "exports").symlink_to(dataset.parent.parent)
        names.append("link.wav")
    for name in names:
        assert server.request("GET", f"{server.project}/file", path=name)[0] == 404, name
    assert server.request("GET", f"{server.project}/export", to=dataset.parent.name)[0] == 404
    clip = manifest(dataset)[0]["path"]
    assert server.request("GET", f"{server.project}/file", path=clip) == (200, (dataset / clip).read_bytes())


def test_uploads_stay_in_their_folder_replace_nothing_and_have_a_limit(tmp_path):
    with serve(tmp_path / "home") as server:
        project = "/api/projects/" + server.ask("/api/projects", {"name": "../x"})["id"]
        raw, route = Path(server.ask(project)["raw"]), f"{project}/recordings"
        for name, data in (("../../a.wav", b"1"), ("b.wav", b"2"), ("b.wav", b"3")):
            assert server.request("PUT", route, data, name=name)[0] == 200
        too_large = {"Content-Length": str(MOST_UPLOAD_BYTES + 1)}
        assert server.request("PUT", route, headers=too_large, name="c.wav")[0] == 413
        with socket.create_connection(("127.0.0.1", server.port)) as cut_off:
            head = (
                f"PUT {route}?token={server.token}&name=d.wav HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n"
            )
            cut_off.sendall(head.encode() + b"half")
        server.ask(project)
    written = {path.name: path.read_bytes() for path in raw.rglob("*.wav")}
    assert written == {"a.wav": b"1", "b.wav": b"2", "b (2).wav": b"3"}
    assert raw.parent == tmp_path / "home" and len(list(tmp_path.rglob("*.wav"))) == 3


def test_an_export_downloads_as_a_whole_zip(server, dataset):
    server.ask(f"{server.project}/jobs", {"action": "export", "to": "audiofolder"})
    job = server.job_when(has_ended)
    assert job["commands"][0].endswith("--to audiofolder") and job["state"] == "done"
    archive = zipfile.ZipFile(io.BytesIO(server.request("GET", f"{server.project}/export", to="audiofolder")[1]))
    assert archive.testzip() is None
    assert sum(name.endswith(".wav") for name in archive.namelist()) == len(manifest(dataset))


@pytest.mark.skipif(os.name == "nt", reason="needs sh")
def test_the_file_to_double_click_starts_a_program_in_any_folder(tmp_path):
    (program := tmp_path / "it's $HOME & 100%").write_text('#!/bin/sh\necho "got $1"', "utf-8")
    program.chmod(0o755)
    (script,) = starters(program, "darwin").values()
    assert subprocess.check_output(["sh", "-c", script], encoding="utf-8") == "got ui\n"
    assert '"C:\\100%% & b\\vcprep.exe" ui' in starters("C:\\100% & b\\vcprep.exe", "win32")["Start vcprep.bat"]
