"""Ports, child processes and waiting."""

import os
import random
import re
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

ROOT = Path(__file__).resolve().parents[2]
# Where scripts/install puts what no Debian package has.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "walferry"
LOOPBACK = "127.0.0.1"
# Seconds. It bounds a wait that has already failed; nothing that passes takes this long.
PATIENCE = float(os.environ.get("WALFERRY_TEST_PATIENCE", "60"))

# The kernel kills a child when the thread that started it ends, so one lasting thread starts all.
_STARTER = ThreadPoolExecutor(max_workers=1)
_MOST_CLAIMS = 200
_claims: list[socket.socket] = []


class NotYet(AssertionError):
    """Raised by a probe of `wait_for`, to say what is still wrong."""


def wait_for(probe: Callable[[], T | None], what: str, timeout: float = PATIENCE) -> T:
    """Returns the first true result of `probe`."""
    deadline = time.monotonic() + timeout
    pause = 0.02
    while True:
        reason = ""
        try:
            if result := probe():
                return result
        except NotYet as error:
            reason = f"\n{error}"
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout:g} s for {what}{reason}")
        time.sleep(pause)
        pause = min(pause * 1.4, 0.3)


def wait_until(probe: Callable[[], object], expected: object,
               passing: tuple[type[Exception], ...] = ()) -> None:
    """Waits for `probe` to give `expected`. Until then it may raise one of `passing`."""

    def holds() -> bool:
        try:
            found = probe()
        except passing as error:
            raise NotYet(str(error)) from None
        if found != expected:
            raise NotYet(f"it is {found}")
        return True

    wait_for(holds, str(expected))


def free_port() -> int:
    """A port below those of outgoing connections, so none takes it while its server restarts.

    Nor does another test: for a while, this process holds a socket that is named after the port.
    """
    while True:
        port = random.SystemRandom().randrange(10_000, 32_000)
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0walferry-test-port-{port}")
            with socket.socket() as probe:
                probe.bind((LOOPBACK, port))
        except OSError:
            claim.close()
            continue
        _claims.append(claim)
        if len(_claims) > _MOST_CLAIMS:
            _claims.pop(0).close()
        return port


class Process:
    """A child that appends its output to a file, and cannot outlive this program."""

    def __init__(self, command: Sequence[str | Path], log_file: Path, *,
                 env: Mapping[str, str] | None = None, user: str | None = None) -> None:
        wrapper = ["setpriv", "--pdeathsig=KILL"]
        if user:
            wrapper += [f"--reuid={user}", f"--regid={user}", "--init-groups"]
        self.name = Path(command[0]).name
        self.log_file = log_file
        self._left_out: set[int] = set()
        with log_file.open("ab") as output:
            self._log_start = output.tell()
            self._child = _STARTER.submit(lambda: subprocess.Popen(
                [*wrapper, *command], stdin=subprocess.DEVNULL, stdout=output, stderr=output,
                env=env, cwd=log_file.parent, start_new_session=True)).result()

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    @property
    def whole_log(self) -> str:
        """Standard output and standard error so far."""
        return self.log_file.read_bytes()[self._log_start:].decode(errors="replace")

    @property
    def log(self) -> str:
        """The same, less the lines that were left out."""
        return "\n".join(line for number, line in enumerate(self.whole_log.split("\n"))
                         if number not in self._left_out)

    def leave_out_of_log(self, pattern: str) -> None:
        """Of the lines so far. Later ones that match are kept."""
        self._left_out |= {number for number, line in enumerate(self.whole_log.split("\n"))
                           if re.search(pattern, line)}

    def check_running(self) -> None:
        if not self.running:
            raise AssertionError(
                f"{self.name} ended with status {self._child.returncode}:\n{self.log[-4000:]}")

    def wait_for_log(self, pattern: str, timeout: float = PATIENCE) -> re.Match[str]:
        def probe() -> re.Match[str] | None:
            was_running = self.running
            found = re.search(pattern, self.log)
            if not found and not was_running:
                self.check_running()
            return found

        return wait_for(probe, f"{self.name} to log {pattern!r}", timeout)

    def _bytes_in_status(self, field: str) -> int:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) * 1024

    def memory(self) -> int:
        """The resident bytes now."""
        return self._bytes_in_status("VmRSS")

    def peak_memory(self) -> int:
        """The most resident bytes so far."""
        return self._bytes_in_status("VmHWM")

    def signal(self, number: int) -> None:
        self._child.send_signal(number)

    def wait(self, timeout: float = PATIENCE) -> int:
        """Returns the exit status."""
        wait_for(lambda: not self.running, f"{self.name} to end", timeout)
        return self._child.returncode

    def terminate(self) -> int:
        self.signal(signal.SIGTERM)
        return self.wait()

    def kill(self) -> None:
        self.signal(signal.SIGKILL)
        self._child.wait()

    def freeze(self) -> None:
        """Returns once every thread has stopped; on a busy machine they run on for a moment."""
        self.signal(signal.SIGSTOP)
        assert os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def thaw(self) -> None:
        self.signal(signal.SIGCONT)
