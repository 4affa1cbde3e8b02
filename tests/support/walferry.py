"""The walferry program, and its configuration files."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tests.support.system import ROOT, Process


def program() -> Path:
    path = Path(os.environ.get("WALFERRY_BIN", ROOT / "build/release/walferry")).resolve()
    if not path.exists():
        raise FileNotFoundError(f"there is no {path}: run `make build`, or set WALFERRY_BIN")
    return path


def clean_environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """The caller's variables, less all that could lead to a server or credential of theirs."""
    kept = {"PATH", "HOME", "TMPDIR", "XDG_CACHE_HOME", "WALFERRY_CHDB", "LD_LIBRARY_PATH",
            "ASAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS"}
    return {**{name: value for name, value in os.environ.items() if name in kept},
            "PGPASSFILE": "/nonexistent", **(extra or {})}


def _toml_value(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml_value(key)} = {_toml_value(item)}"
                               for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml_value, value)) + "]"
    return json.dumps(str(value) if isinstance(value, Path) else value, ensure_ascii=False)


def to_toml(table: Mapping[str, Any], path: tuple[str, ...] = ()) -> str:
    header = f"\n[{'.'.join(map(_toml_value, path))}]\n" if path else ""
    values = [f"{_toml_value(key)} = {_toml_value(value)}\n"
              for key, value in table.items() if not isinstance(value, Mapping)]
    tables = [to_toml(value, (*path, key))
              for key, value in table.items() if isinstance(value, Mapping)]
    return "".join([header, *values, *tables])


class Walferry(Process):
    """One command, running in the folder of its log."""

    def __init__(self, *arguments: str | Path, log_file: Path,
                 env: Mapping[str, str] | None = None) -> None:
        super().__init__([program(), *arguments], log_file, env=clean_environment(env))
