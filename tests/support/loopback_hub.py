"""Just enough of the Hugging Face Hub, on loopback, for `datasets` to load one repository."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


@contextmanager
def loopback_hub(repository, commits, branches):
    """`commits` maps a hash to its files' bytes, and `branches` a name to a hash."""

    def entry(name, content):
        oid = hashlib.sha1(content).hexdigest()
        return {"type": "file", "path": name, "size": len(content), "oid": oid}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            route = rf"(?:/api)?/datasets/{repository}(?:/([a-z-]+)/([^/]+)/?(.*))?"
            match = re.fullmatch(route, unquote(urlsplit(self.path).path))
            if not match:
                return self.reply(404, b"", error="RepoNotFound")
            action, revision, name = match.groups()
            commit = branches.get(revision or "main", revision)
            if commit not in commits:
                return self.reply(404, b"", error="RevisionNotFound")
            files = commits[commit]
            if action == "resolve" and name in files:
                return self.reply(200, files[name], commit)
            if name:
                return self.reply(404, b"", commit, "EntryNotFound")
            if action in ("tree", "paths-info"):
                body = [entry(*file) for file in files.items()]
            else:
                body = {
                    "id": repository,
                    "sha": commit,
                    "siblings": [{"rfilename": f} for f in files],
                }
            return self.reply(200, json.dumps(body).encode(), commit)

        do_HEAD = do_POST = do_GET  # noqa: N815

        def reply(self, code, body, commit="", error=""):
            self.send_response(code)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
            self.send_header("X-Repo-Commit", commit)
            self.send_header("X-Error-Code", error)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with _serving(Handler) as url:
        yield url


def refusing_hub(status, code):
    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(status)
            self.send_header("X-Error-Code", code)
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_GET = do_HEAD  # noqa: N815

    return _serving(Handler)


@contextmanager
def _serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
