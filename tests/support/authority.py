"""A real RFC 3161 authority: `openssl ts` behind a loopback server."""

import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

CONFIG = """
[req]
distinguished_name = name
[name]
[root]
basicConstraints = critical,CA:true
keyUsage = critical,keyCertSign
[signer]
extendedKeyUsage = critical,timeStamping
keyUsage = critical,digitalSignature
[tsa]
default_tsa = authority
[authority]
serial = serial
signer_cert = signer.pem
signer_key = signer.key
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256
ess_cert_id_alg = sha256
"""


class Authority:
    def __init__(self, folder):
        self.folder, self.root = folder, folder / "root.pem"
        (folder / "config").write_text(CONFIG)
        (folder / "serial").write_text("01\n")
        new = "req -x509 -config config -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        self._openssl(f"{new} -subj /CN=root -extensions root -keyout root.key -out root.pem")
        signed = "-CA root.pem -CAkey root.key -keyout signer.key -out signer.pem"
        self._openssl(f"{new} -subj /CN=signer -extensions signer {signed}")

    def _openssl(self, command):
        done = subprocess.run(
            ["openssl", *command.split()], cwd=self.folder, capture_output=True, check=True
        )
        return done.stdout

    def reply(self, request):
        (self.folder / "query").write_bytes(request)
        return self._openssl("ts -reply -config config -queryfile query")

    @contextmanager
    def serving(self):
        authority = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = self.rfile.read(int(self.headers["Content-Length"]))
                self.send_response(503 if self.path == "/down" else 200)
                self.end_headers()
                self.wfile.write(b"<html>" if self.path == "/page" else authority.reply(request))

            def log_message(self, *arguments):
                pass

        with HTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}"
            finally:
                server.shutdown()
