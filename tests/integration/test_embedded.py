"""The local ClickHouse that `run` starts when it is given no destination."""

import os
import signal
import socket
import struct
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from tests.integration.helpers import create_numbers
from tests.integration.watching import metric, request
from tests.support.clickhouse import ClickHouse
from tests.support.system import LOOPBACK, PATIENCE, NotYet, free_port, wait_for
from tests.support.walferry import Walferry


@pytest.fixture
def local(ferry, source):
    """Leaves the destination out, and gives a function that counts the copied rows."""
    create_numbers(source)
    del ferry.config["destination"]["url"]
    ferry.config["local"] = {"http_port": free_port(), "tcp_port": free_port()}
    return lambda: count(f"http://{LOOPBACK}:{ferry.config['local']['http_port']}", source)


def count(url, source):
    query = f"SELECT count() FROM {source.name}.t_current".encode()
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                url, query, PATIENCE) as reply:
            return int(reply.read())
    except (urllib.error.URLError, ConnectionError) as error:
        raise NotYet(str(error)) from None


def child_of(process):
    [child] = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    return int(child)


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_a_source_is_all_that_it_takes(ferry, source):
    create_numbers(source)
    process = ferry.spawn("run", "--source", source.url, "--listen", "off")
    url = process.wait_for_log(r"curl (http://127\.0\.0\.1:\d+)")[1]
    wait_for(lambda: count(url, source) == 3, "the load")
    child = child_of(process)
    assert "libchdb" in Path(f"/proc/{child}/maps").read_text()
    assert "libchdb" not in Path(f"/proc/{process.pid}/maps").read_text()
    assert process.terminate() == 0
    assert has_ended(child)
    assert (ferry.folder / "walferry-data").stat().st_mode & 0o077 == 0


def test_ctrl_c_stores_the_last_rows_first(ferry, source, local):
    ferry.config["destination"]["sync_interval"] = "1h"
    process = ferry.follow()
    source.run("INSERT INTO t VALUES (10, 10), (11, 11)")
    wait_for(lambda: metric(ferry, "rows_pulled_total") == 2, "the rows to be received")
    # A terminal signals the whole process group.
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait() == 0
    assert "starting it again" not in process.log

    ports = ferry.config["local"]
    ferry.spawn("local-clickhouse", "--http-port", str(ports["http_port"]),
                "--tcp-port", str(ports["tcp_port"])).wait_for_log("http://")
    assert local() == 5


def test_it_ends_with_a_killed_parent_and_keeps_its_data(ferry, source, local):
    child = child_of(wait_for_load(ferry, local))
    ferry.kill()
    wait_for(lambda: has_ended(child), "the local ClickHouse to end")
    source.run("INSERT INTO t VALUES (10, 10)")
    ferry.start()
    wait_for(lambda: local() == 4, "the new row")
    assert metric(ferry, "rows_loaded_total") == 0


def wait_for_load(ferry, local):
    process = ferry.follow()
    wait_for(lambda: local() == 3, "the load")
    process.wait_for_log("Query it at")
    return process


def test_it_is_started_again_if_it_dies(ferry, source, local):
    os.kill(child_of(wait_for_load(ferry, local)), signal.SIGKILL)
    source.run("INSERT INTO t VALUES (10, 10)")
    wait_for(lambda: local() == 4, "the new row")
    assert "ended with signal 9" in ferry.process.log


def test_a_data_folder_takes_one_process(ferry, local):
    wait_for_load(ferry, local)
    assert "another walferry is using the data folder walferry-data" in ferry.once(status=2)
    assert local() == 3


def test_a_port_that_is_taken_is_named(ferry, local):
    with socket.create_server((LOOPBACK, ferry.config["local"]["tcp_port"])):
        assert "[local] tcp_port" in ferry.once(status=2)


def test_a_missing_engine_says_how_to_get_it(ferry, local):
    ferry.env = {"WALFERRY_CHDB": str(ferry.folder / "absent.so")}
    assert "@chdb/lib-linux" in ferry.once(status=2)
    assert not ferry.created_anything()


def test_other_web_pages_cannot_query_it(clickhouse):
    def status(path="/?query=SELECT+1", **headers):
        return request(f"{LOOPBACK}:{clickhouse.http_port}", path, headers=headers)[0]

    assert status("/play") == status(Host="localhost:8123") == 200
    assert status(**{"Sec-Fetch-Site": "same-origin"}) == 200
    assert status(**{"Sec-Fetch-Site": "cross-site"}) == 403
    assert status(Host="example.com:8123") == 403


@pytest.mark.parametrize("reset", [False, True])
def test_clients_that_hang_up_do_not_stop_it(reset):
    chunked = b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
    with ClickHouse() as server:
        requests = [(server.http_port, b"POST / HT"), (server.http_port, chunked + b"zz\r\n"),
                    (server.http_port, chunked + b"20\r\nSELECT"), (server.tcp_port, b"\0\1a")]
        with server.stalled():
            for port, start in requests * 3:
                with socket.create_connection((LOOPBACK, port)) as client:
                    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER,
                                      struct.pack("ii", reset, 0))
                    client.sendall(start)
        assert server.value("SELECT sleep(1) + 7") == 7
        assert "may stop" not in server.process.log


def test_it_listens_on_loopback_alone(folder):
    ports = {free_port(), free_port()}
    http, tcp = map(str, ports)
    server = Walferry("local-clickhouse", "--http-port", http, "--tcp-port", tcp,
                      log_file=folder / "log")
    server.wait_for_log("http://")
    sockets = {os.readlink(entry) for entry in Path(f"/proc/{server.pid}/fd").iterdir()}
    rows = [line.split() for table in Path("/proc/net").glob("tcp*")
            for line in table.read_text().splitlines()]
    assert server.terminate() == 0
    assert {row[1] for row in rows if f"socket:[{row[9]}]" in sockets} == {
        f"0100007F:{port:04X}" for port in ports}
