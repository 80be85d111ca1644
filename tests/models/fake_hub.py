"""Enough of the Hugging Face hub's HTTP API, on loopback, for the real client to download from."""

import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

_ROUTES = (
    r"/api/models/(?P<repo>[^/]+/[^/]+)(/(?P<action>revision|tree)/(?P<revision>[^/]+))?",
    r"/(?P<repo>[^/]+/[^/]+)/(?P<action>resolve)/(?P<revision>[^/]+)/(?P<file>.+)",
)


class FakeHub(ThreadingHTTPServer):
    """`downloads` records each file sent, with the offset that it was sent from."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commits = {}
        self.token = None
        self.cut_after_bytes = None
        self.damage = False
        self.request_count = 0
        self.downloads = []

    def publish(self, repo, files, revision="main"):
        commit = hashlib.sha1(repr((repo, revision)).encode()).hexdigest()
        self.commits[repo, revision] = self.commits[repo, commit] = (commit, files)


def _is_large(name):
    return name.endswith((".safetensors", ".gguf", ".bin", ".onnx", "_data"))


def _digest(name, content):
    return (hashlib.sha256 if _is_large(name) else hashlib.sha1)(content).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.request_count += 1
        matches = (re.fullmatch(route, unquote(urlsplit(self.path).path)) for route in _ROUTES)
        route = next(filter(None, matches))
        if not any(repo == route["repo"] for repo, _ in hub.commits):
            return self._send(404, X_Error_Code="RepoNotFound")
        if (route["repo"], route["revision"] or "main") not in hub.commits:
            return self._send(404, X_Error_Code="RevisionNotFound")
        commit, files = hub.commits[route["repo"], route["revision"] or "main"]
        if route["action"] == "resolve" and route["file"] not in files:
            return self._send(404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)
        if route["action"] == "resolve":
            return self._send_file(commit, route["file"], files[route["file"]])
        if route["action"] == "tree":
            return self._send(200, json.dumps([_listed(*file) for file in files.items()]).encode())
        return self._send(200, json.dumps({"id": route["repo"], "sha": commit}).encode())

    do_HEAD = do_GET  # noqa: N815 (the name that http.server calls)

    def _send_file(self, commit, name, content):
        hub = self.server
        if hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            return self._send(401, X_Error_Code="GatedRepo")
        headers = {"X_Repo_Commit": commit, "ETag": _digest(name, content)}
        start = int(re.search(r"\d+", self.headers["Range"] or "0")[0])
        if self.command == "GET":
            hub.downloads.append((name, start))
        if hub.damage and _is_large(name):
            content = content[:-1] + bytes([content[-1] ^ 1])
        if hub.cut_after_bytes and _is_large(name):
            content = content[: hub.cut_after_bytes]
        return self._send(206 if start else 200, content[start:], **headers)

    def _send(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in (headers | {"Content_Length": len(body)}).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def _listed(name, content):
    entry = {"type": "file", "path": name, "size": len(content), "oid": _digest("", content)}
    large = {"oid": _digest(name, content), "size": len(content), "pointerSize": 130}
    return entry | {"lfs": large} if _is_large(name) else entry
