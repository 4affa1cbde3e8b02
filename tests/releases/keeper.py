"""ZooKeeper, and two real servers that replicate through it."""

import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.clickhouse import ClickHouse
from tests.support.replicas import replica_xml
from tests.support.system import LOOPBACK, Process, free_port, wait_for

JAVA = ["java", "-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
        "-cp", "/usr/share/java/zookeeper.jar"]
# How long a server that was killed still counts as active.
SESSION_MS = 4000


@contextmanager
def zookeeper() -> Iterator[int]:
    """Gives its port."""
    folder, port = Path(tempfile.mkdtemp(prefix="walferry-zookeeper-")), free_port()
    (folder / "zoo.cfg").write_text(
        f"dataDir={folder}/data\nclientPort={port}\nclientPortAddress={LOOPBACK}\ntickTime=500\n"
        "admin.enableServer=false\nforceSync=no\n")
    process = Process([*JAVA, "org.apache.zookeeper.server.ZooKeeperServerMain", "zoo.cfg"],
                      folder / "zookeeper.log")

    def listens() -> bool:
        process.check_running()
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, port)) == 0

    try:
        wait_for(listens, "ZooKeeper to start")
        yield port
    finally:
        process.kill()
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def replicating_pair() -> Iterator[list[ClickHouse]]:
    """The two replicas of the one shard of the cluster `twins`."""
    with ExitStack() as stack:
        keeper, ports = stack.enter_context(zookeeper()), [free_port(), free_port()]
        yield [stack.enter_context(ClickHouse(
            replica_xml({"twins": ports}, port)
            + f"<zookeeper><node><host>{LOOPBACK}</host><port>{keeper}</port></node>"
            f"<session_timeout_ms>{SESSION_MS}</session_timeout_ms></zookeeper>"
            "<distributed_ddl><path>/ddl</path></distributed_ddl>"
            f"<interserver_http_host>{LOOPBACK}</interserver_http_host>"
            f"<interserver_http_port>{free_port()}</interserver_http_port>", tcp_port=port))
            for port in ports]
