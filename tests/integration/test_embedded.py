"""The local ClickHouse that `run` starts when it is given no destination."""

import os
import shutil
import signal
import socket
import struct
import subprocess
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from tests.integration.helpers import create_numbers
from tests.integration.watching import metric, request
from tests.support.clickhouse import ClickHouse, ClickHouseError, users_xml
from tests.support.system import LOOPBACK, PATIENCE, NotYet, free_port, wait_for
from tests.support.walferry import Walferry, clean_environment


@pytest.fixture
def local(ferry, source):
    """Leaves the destination out, and gives a function that counts the copied rows."""
    create_numbers(source)
    del ferry.config["destination"]["url"]
    ferry.config["local"] = {"http_port": free_port(), "tcp_port": free_port()}
    return lambda: count(ferry, f"http://{LOOPBACK}:{ferry.config['local']['http_port']}")


def count(ferry, url):
    query = f"SELECT count() FROM {ferry.table('t_current')}".encode()
    try:
        login = {"X-ClickHouse-User": "default", "X-ClickHouse-Key": password_of(ferry)}
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                urllib.request.Request(url, query, login), timeout=PATIENCE) as reply:
            return int(reply.read())
    except (urllib.error.URLError, ConnectionError, FileNotFoundError) as error:
        raise NotYet(str(error)) from None


def password_of(ferry):
    return (ferry.folder / "walferry-data/password").read_text().strip()


def lets_in(port, password=None, user="default"):
    login = {} if password is None else {"X-ClickHouse-User": user, "X-ClickHouse-Key": password}
    status = request(f"{LOOPBACK}:{port}", "/?query=SELECT+1", headers=login)[0]
    assert status in (200, 401, 403)
    return status == 200


def serve(ferry, *options):
    """Returns `local-clickhouse` once it serves, and its HTTP port."""
    port = free_port()
    process = ferry.spawn("local-clickhouse", "--http-port", str(port),
                          "--tcp-port", str(free_port()), *options)
    process.wait_for_log("is serving")
    return process, port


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
    wait_for(lambda: count(ferry, url) == 3, "the load")
    child = child_of(process)
    assert "libchdb" in Path(f"/proc/{child}/maps").read_text()
    assert "libchdb" not in Path(f"/proc/{process.pid}/maps").read_text()
    assert process.terminate() == 0
    assert has_ended(child)
    assert (ferry.folder / "walferry-data").stat().st_mode & 0o077 == 0


def test_only_the_password_lets_a_client_in(ferry, local, clickhouse):
    ferry.start().wait_for_log("Query it at")
    ports = ferry.config["local"]
    # Even the very first client, since the engine itself has just got in with no password.
    assert not any(lets_in(ports["http_port"], wrong) for wrong in (None, "", "wrong"))
    assert lets_in(ports["http_port"], password_of(ferry))

    address = f"{LOOPBACK}:{ports['tcp_port']}"
    native = f"SELECT 7 FROM remote('{address}', system.one, 'default', '{{}}')"
    assert clickhouse.value(native.format(password_of(ferry))) == 7
    with pytest.raises(ClickHouseError, match="Authentication failed"):
        clickhouse.value(native.format(""))


def test_the_printed_command_queries_the_copy_and_nothing_shows_the_password(ferry, local):
    ferry.config["local"]["data"] = "the owner's data"
    ferry.config["log_level"] = "debug"
    process = ferry.follow()
    command = process.wait_for_log(r"(?m)^.*curl http.*$")[0]
    assert "t_current" in subprocess.check_output(["sh", "-c", command], cwd="/", text=True,
                                                  env=clean_environment())

    file = ferry.folder / "the owner's data/password"
    assert file.stat().st_mode & 0o777 == 0o600
    password = file.read_text().strip()
    assert len(password) >= 32
    shown = [ferry.command(name) for name in ("status", "verify", "check")]
    shown += [str(ferry.report()), Path(f"/proc/{child_of(process)}/cmdline").read_text()]
    assert not [text for text in [*shown, process.whole_log] if password in text]


def test_a_folder_from_before_passwords_gets_one_and_keeps_it(ferry, local):
    server, port = serve(ferry, "--no-password")
    assert lets_in(port)
    ferry.config["destination"]["url"] = f"http://{LOOPBACK}:{port}"
    ports = ferry.config.pop("local")
    ferry.once()
    del ferry.config["destination"]["url"]
    ferry.config["local"] = ports
    # With no URL, a command finds the server that has the folder, and knows that it asks nothing.
    ferry.command("verify")
    assert server.terminate() == 0
    data = ferry.folder / "walferry-data"
    assert not (data / "password").exists()
    data.chmod(0o755)

    ferry.start().wait_for_log("streaming from")
    assert not lets_in(ports["http_port"])
    assert local() == 3
    assert "loading into" not in ferry.process.log
    assert data.stat().st_mode & 0o077 == 0
    password = password_of(ferry)
    ferry.stop()
    assert lets_in(serve(ferry)[1], password)


def test_the_owner_may_choose_the_password(ferry, local):
    ferry.once()
    file = ferry.folder / "walferry-data/password"
    file.write_text("two words")
    assert "password should be readable and hold one word" in ferry.once(status=2)
    file.write_text("a@b/c:<&>%41")
    file.chmod(0o644)
    ferry.start().wait_for_log("streaming from")
    assert lets_in(ferry.config["local"]["http_port"], "a@b/c:<&>%41")
    assert file.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("named_by", [
    "<users_config>settings.xml</users_config>",
    "<user_directories><users_xml><path>settings.xml</path></users_xml></user_directories>",
], ids=["users_config", "user_directories"])
def test_a_configuration_keeps_its_users_and_cannot_leave_default_open(ferry, named_by):
    users = users_xml({"reader": "old"}).partition("</users_config>")[2]
    (ferry.folder / "settings.xml").write_text(f"<clickhouse>{named_by}{users}</clickhouse>")
    (ferry.folder / "settings.d").mkdir()
    (ferry.folder / "settings.d/reader.xml").write_text(
        '<clickhouse><users><reader><password replace="1">new</password></reader></users>'
        '</clickhouse>')
    _, port = serve(ferry, "--config-file", "settings.xml")
    assert not lets_in(port)
    assert lets_in(port, password_of(ferry))
    assert lets_in(port, "new", user="reader")
    assert not lets_in(port, "old", user="reader")


def test_a_folder_that_others_share_is_refused_and_left_as_it_is(ferry, local):
    shared = ferry.folder / "walferry-data"
    (shared / "theirs").mkdir(parents=True)
    shared.chmod(0o755)
    assert "choose a folder of its own with --data" in ferry.once(status=2)
    assert shared.stat().st_mode & 0o777 == 0o755
    assert os.listdir(shared) == ["theirs"]


def test_another_build_of_the_engine_is_not_patched(ferry, clickhouse):
    maps = Path(f"/proc/{clickhouse.process.pid}/maps").read_text().splitlines()
    pinned = next(line.split(maxsplit=5)[5] for line in maps if "libchdb" in line)
    other = shutil.copyfile(pinned, ferry.folder / "libchdb.so")
    # An ELF note's header, for a build's identifier of 20 bytes. That follows it.
    note = struct.pack("III4s", 4, 20, 3, b"GNU")
    with other.open("r+b") as library:
        library.seek(library.read(1 << 16).index(note) + len(note))
        library.write(bytes(20))
    ferry.env = {"WALFERRY_CHDB": str(other)}
    server, port = serve(ferry)
    assert "is not the pinned build" in server.log
    assert lets_in(port, password_of(ferry))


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
    with ClickHouse(password=True) as server:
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
