"""Downloads, against a hub on this machine that serves, fails or never answers."""

import hashlib
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants, hf_api

from interp import InterpError
from interp.hub import fetch

COMMIT = "c" * 40
FILES = {"config.json": b"{}", "model.safetensors": b"weights"}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        self.server.asked.append(self.path)
        if "/tree/" in self.path:
            listing = [{"type": "file", "path": k, "size": len(v), "oid": oid(v)} for k, v in FILES.items()]
            body = json.dumps(listing).encode()
        elif self.path.startswith("/api/"):
            body = json.dumps({"id": "a/b", "sha": COMMIT}).encode()
        else:
            body = FILES[self.path.split("/")[-1]]
        self.send_response(200)
        for name, value in {"Content-Length": len(body), "ETag": oid(body), "X-Repo-Commit": COMMIT}.items():
            self.send_header(name, value)
        self.end_headers()
        return body

    def log_message(self, *words):
        pass


def oid(content):
    return hashlib.sha1(content).hexdigest()


@pytest.fixture
def hub_at(monkeypatch, tmp_path):
    def point(port):
        url = f"http://127.0.0.1:{port}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(hf_api.api, "endpoint", url)
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return point


@pytest.fixture
def hub(hub_at):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        hub_at(server.server_port)
        yield server
        server.shutdown()


def test_only_files_that_the_cache_lacks_cost_a_request(hub):
    assert not (fetch("a/b", ["config.json"]).folder / "model.safetensors").exists()
    whole = fetch("a/b")
    assert (whole.revision, (whole.folder / "model.safetensors").read_bytes()) == (COMMIT, b"weights")
    hub.asked.clear()
    assert fetch("a/b") == whole
    assert hub.asked == []


@pytest.mark.parametrize("trouble", ["offline", "refuses", "never answers"])
def test_without_the_hub_the_cache_serves_and_the_rest_is_an_error(hub, hub_at, monkeypatch, trouble):
    first = fetch("a/b", ["config.json"])
    monkeypatch.setattr("interp.hub.PATIENCE", 0.1)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", trouble == "offline")
    with socket.socket() as mute:
        mute.bind(("127.0.0.1", 0))
        if trouble == "never answers":
            mute.listen()
        hub_at(mute.getsockname()[1])
        assert fetch("a/b", ["config.json"]) == first
        for name in ("a/b", "a/other"):
            with pytest.raises(InterpError, match=f"Could not download {name}"):
                fetch(name)
