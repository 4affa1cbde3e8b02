"""Runs clang-tidy: tidy.py BUILD_FOLDER FILE...

Nearly all of clang-tidy's time goes to library headers, once for each translation unit. So the
sources of one stage are checked as one unit, and a unit that has passed is not checked again
until something in it changes. Headers are checked through the sources that include them.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "walferry/tidy"
CLANG, TIDY = "clang++-19", "clang-tidy-19"
OURS = f"^{re.escape(str(ROOT))}/(src|tests|bench)/"


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@dataclass(frozen=True)
class Unit:
    sources: list[Path]
    flags: list[str]

    @property
    def configs(self) -> list[Path]:
        """The nearest one first."""
        return [file for folder in self.sources[0].parents
                if folder.is_relative_to(ROOT) and (file := folder / ".clang-tidy").exists()]

    @contextmanager
    def main_file(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="walferry-tidy-") as folder:
            # clang-tidy reads the configuration above its main file, so the folders are mirrored.
            for config in self.configs:
                mirrored = folder / config.relative_to(ROOT)
                mirrored.parent.mkdir(parents=True, exist_ok=True)
                mirrored.symlink_to(config)
            # By this name, the static analyzer looks into the included sources.
            main = folder / self.configs[0].relative_to(ROOT).with_name("UnifiedSource.cpp")
            main.write_text("".join(f'#include "{source}"  // NOLINT\n' for source in self.sources))
            yield main

    def fingerprint(self) -> str:
        with self.main_file() as main:
            included = run(CLANG, "-M", "-MT", "unit", *self.flags, main).stdout
        files = [Path(name) for name in shlex.split(included.replace("\\\n", ""))[2:]]
        digest = hashlib.sha256(run(TIDY, "--version").stdout.encode())
        digest.update(" ".join(self.flags).replace(str(ROOT), "").encode())
        for file in [Path(__file__), *self.configs, *self.sources, *files]:
            digest.update(file.read_bytes() if file.is_file() else b"missing")
        return digest.hexdigest()

    def split(self) -> list["Unit"]:
        """Units that compile. Two sources may each have a private name that is the same."""
        if len(self.sources) == 1:
            return [self]
        with self.main_file() as main:
            compiled = run(CLANG, "-fsyntax-only", "-ferror-limit=0", *self.flags, main)
        if compiled.returncode == 0:
            return [self]
        blamed = set(re.findall(r"(?m)^(.+?):\d+:\d+: error", compiled.stdout))
        later = [source for source in self.sources if str(source) in blamed]
        if len(later) in (0, len(self.sources)):
            later = self.sources[len(self.sources) // 2:]
        first = [source for source in self.sources if source not in later]
        return Unit(first, self.flags).split() + Unit(later, self.flags).split()

    def findings(self) -> str:
        with self.main_file() as main:
            checked = run(TIDY, "--quiet", f"--header-filter={OURS}", main, "--", *self.flags)
        if checked.returncode == 0:
            return ""
        return checked.stdout or f"{TIDY} ended with status {checked.returncode}\n"


def parser_flags(command: str) -> list[str]:
    """Warnings are left to the compiler that builds."""
    words = shlex.split(command.replace("-isystem ", "-isystem"))
    return [word for word in words if word.startswith(("-D", "-I", "-isystem", "-std="))]


def sources_of(compiled: Path) -> list[Path]:
    """CMake compiles several sources at once, through a file that includes them."""
    if compiled.parent.name != "Unity":
        return [compiled]
    return [Path(name) for name in re.findall(r'(?m)^#include "(.+)"', compiled.read_text())]


def stage_of(source: Path) -> Path:
    """A stage in src may have folders of its own."""
    parts = source.relative_to(ROOT).parts
    return ROOT.joinpath(*parts[:2]) if parts[0] == "src" else source.parent


def units_for(build: Path, files: set[Path]) -> list[Unit]:
    sources = defaultdict(set)
    flags: dict[Path, list[str]] = defaultdict(lambda: ["-w"])
    for entry in json.loads((build / "compile_commands.json").read_text()):
        for source in files.intersection(sources_of(Path(entry["file"]))):
            folder = stage_of(source)
            sources[folder].add(source)
            flags[folder] += parser_flags(entry["command"])
    units = [Unit(sorted(found), list(dict.fromkeys(flags[folder])))
             for folder, found in sources.items()]
    return sorted(units, key=lambda unit: -len(unit.sources))


def check(unit: Unit) -> bool:
    stamp = PASSED / unit.fingerprint()
    if stamp.exists():
        return True
    started = time.monotonic()
    findings = "".join(part.findings() for part in unit.split())
    print(f"{findings}  {stage_of(unit.sources[0]).relative_to(ROOT)}: {len(unit.sources)} "
          f"sources in {time.monotonic() - started:.0f} s", flush=True)
    if not findings:
        stamp.touch()
    return not findings


def main() -> int:
    build, *files = (Path(argument).resolve() for argument in sys.argv[1:])
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(check, units_for(build, set(files))))) else 1


if __name__ == "__main__":
    sys.exit(main())
