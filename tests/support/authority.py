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
KEYS = {"ecdsa": "ec -pkeyopt ec_paramgen_curve:P-256", "rsa": "rsa:2048"}


class Authority:
    def __init__(self, folder, key="ecdsa", issuers=("root",), settings=""):
        """`issuers` run from the root down to the one that certifies the signer."""
        self.folder, self.root = folder, folder / "root.pem"
        (folder / "config").write_text(CONFIG + settings)
        (folder / "serial").write_text("01\n")
        signed = ""
        for name in (*issuers, "signer"):
            new = f"req -x509 -config config -newkey {KEYS[key]} -nodes -subj /CN={name}"
            role = "signer" if name == "signer" else "root"
            self._openssl(f"{new} -extensions {role} -keyout {name}.key -out {name}.pem {signed}")
            signed = f"-CA {name}.pem -CAkey {name}.key"

    def pem(self, *names):
        return b"".join((self.folder / f"{name}.pem").read_bytes() for name in names)

    def _openssl(self, command):
        done = subprocess.run(
            ["openssl", *command.split()], cwd=self.folder, capture_output=True, check=True
        )
        return done.stdout

    def request(self, digest):
        """Unlike evalplan's, it does not ask for the signer's certificate."""
        return self._openssl(f"ts -query -config config -sha256 -digest {digest}")

    def reply(self, request, chain=()):
        """`chain` names the certificates that the token holds after its signer's."""
        (self.folder / "query").write_bytes(request)
        (self.folder / "chain").write_bytes(self.pem(*chain))
        return self._openssl(
            "ts -reply -config config -queryfile query" + " -chain chain" * bool(chain)
        )

    @contextmanager
    def serving(self):
        authority = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = self.rfile.read(int(self.headers["Content-Length"]))
                self.send_response({"/down": 503, "/moved": 302}.get(self.path, 200))
                self.send_header("Location", "/elsewhere")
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
