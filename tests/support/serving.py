"""`vcprep ui` as a real process, and requests to it."""

import http.client
import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.parse import parse_qs, urlencode, urlsplit

import psutil


class Server:
    def __init__(self, process):
        self.process, self.address = process, process.stdout.readline().strip()
        self.port, self.token = urlsplit(self.address).port, parse_qs(urlsplit(self.address).query)["token"][0]

    def request(self, method, path, /, body=None, headers=(), **query):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, f"{path}?{urlencode({'token': self.token} | query)}", data, dict(headers))
        with connection.getresponse() as response:
            return response.status, response.read()

    def ask(self, path, /, body=None, **query):
        status, data = self.request("GET" if body is None else "POST", path, body, **query)
        assert status == 200, data
        return json.loads(data)

    @property
    def project(self):
        return f"/api/projects/{self.ask('/api/home')['opened']}"

    def job_when(self, holds, project=None):
        return wait_for(lambda: holds(job := self.ask(f"{project or self.project}/pulse")["jobs"][-1]) and job)

    def stop(self):
        self.ask(f"{self.project}/stop", {"number": self.job_when(bool)["number"]})

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)


def wait_for(find, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def finish(tab, ending="done"):
    """Wait until the page shows that its last job has ended in this way."""
    tab.wait_for_selector(f"#job > :last-child strong:has-text(': {ending}')", timeout=120_000)


def go_to(tab, step):
    tab.click(f"#steps >> text={step}")
    tab.wait_for_selector(f"#steps a[aria-current]:text('{step}')")


def has_ended(job):
    return job["state"] not in ("waiting", "running", "stopping")


@contextmanager
def serve(folder, port=0, **variables):
    command = [sys.executable, "-m", "vcprep", "ui", folder, "--no-browser", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8", env=os.environ | variables) as process:
        try:
            yield Server(process)
        finally:
            process.terminate()
