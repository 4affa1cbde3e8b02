"""TLS in front of a server that has none of its own."""

from pathlib import Path

from tests.support.certificates import Certificate
from tests.support.system import LOOPBACK, Process


def start_tunnel(certificate: Certificate, port: int, target_port: int, folder: Path) -> Process:
    """The caller kills it."""
    (folder / "stunnel.conf").write_text(
        f"foreground = yes\npid =\n[https]\naccept = {LOOPBACK}:{port}\ncert = {certificate.file}\n"
        f"key = {certificate.key}\nconnect = {LOOPBACK}:{target_port}\n")
    tunnel = Process(["stunnel4", "stunnel.conf"], folder / "stunnel.log")
    tunnel.wait_for_log("Configuration successful")
    return tunnel
