"""The release of ClickHouse that WALFERRY_TEST_CLICKHOUSE names, in place of the embedded one."""

import os
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from tests.support.system import CACHE, LOOPBACK, ROOT


class Form(Enum):
    """How much of ClickHouse a release's chDB wheel holds."""

    # clickhouse-server itself, without Keeper.
    WHOLE_SERVER = "whole_server"
    # clickhouse-local with the server's HTTP and native listeners, as walferry embeds it.
    LISTENERS = "listeners"
    # The SQL and the storage alone: no HTTP, users or clusters.
    LIBRARY = "library"


_EMBEDDED = "26.7"
# clickhouse-local logs nothing unless it is given a logger, and then everything.
_QUIET = "<logger><console>1</console><level>fatal</level></logger>"
FORMS = {"24.8": Form.WHOLE_SERVER, "25.8": Form.WHOLE_SERVER, "26.3": Form.LIBRARY,
         "26.11": Form.LISTENERS}


@dataclass(frozen=True)
class Release:
    name: str

    @property
    def form(self) -> Form:
        return FORMS[self.name]

    def command(self) -> list[str | Path]:
        python = CACHE / f"clickhouse-{self.name}" / "bin/python"
        if not python.exists():
            raise FileNotFoundError(f"there is no {python}: run `scripts/install releases`")
        return [python, ROOT / "tests/releases/serve.py", self.form.value]

    def server_xml(self, data: Path, http_port: int, tcp_port: int) -> str:
        return (f"<path>{data}/</path><listen_host>{LOOPBACK}</listen_host>"
                f"<http_port>{http_port}</http_port><tcp_port>{tcp_port}</tcp_port>"
                f"{_QUIET if self.form is Form.WHOLE_SERVER else ''}"
                "<asynchronous_metrics_update_period_s>600</asynchronous_metrics_update_period_s>"
                "<background_merges_mutations_concurrency_ratio>16"
                "</background_merges_mutations_concurrency_ratio>")


RELEASE = Release(name) if (name := os.environ.get("WALFERRY_TEST_CLICKHOUSE")) else None


def clickhouse_has(release: str) -> bool:
    """Whether the tests' ClickHouse is that release or a later one."""
    return _number(RELEASE.name if RELEASE else _EMBEDDED) >= _number(release)


def _number(release: str) -> list[int]:
    return [int(part) for part in release.split(".")]


# What tests depend on. Each names the first of these releases that has it.
WIDE_YEARS = clickhouse_has("26.7")
TIME64 = clickhouse_has("26.3")
