"""A server on loopback in place of GitHub and Hugging Face, for `vcprep install`."""

import io
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from vcprep.runtime import files


def contents_of(folder):
    return {name: (folder / name).read_bytes() for name, _ in files.list_files(folder) if not name.startswith(".git/")}


def archive_of(contents):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, data in contents.items():
            archive.writestr(f"top-folder/{name}", data)
    return packed.getvalue()


def saved(value):
    import torch

    torch.save(value, packed := io.BytesIO())
    return packed.getvalue()


def encoder_files(folder):
    """A Transformers model, under the names that ContentVec's files have."""
    from safetensors.torch import load_file

    return {
        "config.json": (folder / "config.json").read_bytes(),
        "preprocessor_config.json": b'{"do_normalize": false}',
        "pytorch_model.bin": saved(load_file(folder / "model.safetensors")),
    }


@contextmanager
def serving(held, monkeypatch):
    """Serve `held` by file name. A file named in `cut` breaks off halfway, and is refused from then on."""
    mirror = SimpleNamespace(held=held, asked=[], cut=set())

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name, first = self.path.rpartition("/")[2], int(self.headers.get("Range", "bytes=0-")[6:-1])
            mirror.asked.append((name, first))
            if name not in held or (first and name in mirror.cut):
                return self.send_error(404)
            self.send_response(206 if first else 200)
            self.send_header("Content-Length", str(len(held[name]) - first))
            self.end_headers()
            self.wfile.write(held[name][first : len(held[name]) // 2 if name in mirror.cut else None])

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for variable in ("VCPREP_GITHUB", "HF_ENDPOINT"):
            monkeypatch.setenv(variable, f"http://127.0.0.1:{server.server_port}")
        try:
            yield mirror
        finally:
            server.shutdown()
