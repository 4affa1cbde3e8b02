"""Certificates for servers on loopback."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.support.system import LOOPBACK


@dataclass(frozen=True)
class Certificate:
    """Self-signed, so `file` is also the authority that a client must trust."""

    file: Path
    key: Path


def make_certificate(folder: Path, name: str = "server",
                     hosts: str = f"IP:{LOOPBACK},DNS:localhost") -> Certificate:
    made = Certificate(folder / f"{name}.crt", folder / f"{name}.key")
    subprocess.run(
        ["openssl", "req", "-x509", "-nodes", "-days", "2", "-newkey", "ec",
         "-pkeyopt", "ec_paramgen_curve:prime256v1", "-subj", f"/CN={name}",
         "-addext", f"subjectAltName={hosts}",
         "-out", made.file, "-keyout", made.key], check=True, capture_output=True)
    made.key.chmod(0o600)
    return made
