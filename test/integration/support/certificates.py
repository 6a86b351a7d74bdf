"""Certificates for TLS, made by openssl."""

import ssl
from pathlib import Path

from .programs import run


class Certificates:
    """A new authority (`ca`), and a certificate from it for loopback (`cert`, `key`)."""

    def __init__(self, folder):
        self._folder = Path(folder)
        self._folder.mkdir(parents=True, exist_ok=True)
        self.ca, self._ca_key = self._make("ca", "-addext", "keyUsage=keyCertSign")
        self.cert, self.key = self.issue("localhost")

    def issue(self, name, hosts="DNS:localhost,IP:127.0.0.1"):
        """Returns the paths of a new certificate, with `name` as its common name, and its key."""
        return self._make(
            name,
            *("-CA", self.ca, "-CAkey", self._ca_key),
            *("-addext", f"subjectAltName={hosts}", "-addext", "basicConstraints=CA:FALSE"),
        )

    def settings(self):
        return {"tls/cert": self.cert, "tls/key": self.key, "tls/ca": self.ca}

    def context(self):
        """For a client that trusts this authority alone."""
        return ssl.create_default_context(cafile=self.ca)

    def _make(self, name, *options):
        cert, key = self._folder / f"{name}.pem", self._folder / f"{name}.key"
        request = "openssl req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
        run([*request.split(), "-subj", f"/CN={name}", "-out", cert, "-keyout", key, *options])
        return cert, key
