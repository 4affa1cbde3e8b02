"""Serves a release of ClickHouse out of its chDB wheel: `python serve.py FORM`.

It runs in the environment that has the wheel, and in a folder with a `config.xml`. The wheels hold
more or less of ClickHouse, and FORM names how much: see `Form` in tests/support/release.py.
"""

import ctypes
import importlib
import os
import re
import sys
import sysconfig
import tempfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import Empty, SimpleQueue
from urllib.parse import parse_qsl, urlsplit
from xml.etree import ElementTree

DATA, CONFIG = Path("data").absolute(), Path("config.xml").absolute()
[ENGINE] = Path(sysconfig.get_path("platlib")).glob("chdb/_chdb.*.so")


def engine_module():
    """Loaded alone, since the package around it wants pandas and pyarrow."""
    sys.path.insert(0, str(ENGINE.parent))
    return importlib.import_module("_chdb")


def serve_whole_server():
    os.environ["CLICKHOUSE_WATCHDOG_ENABLE"] = "0"
    arguments = (ctypes.c_char_p * 3)(b"clickhouse-server", b"--config-file=config.xml", None)
    # int mainEntryClickHouseServer(int, char**)
    os._exit(ctypes.CDLL(ENGINE, os.RTLD_LAZY)._Z25mainEntryClickHouseServeriPPc(2, arguments))


def serve_listeners():
    """They are open for as long as the last query runs, which reads a pipe that never ends."""
    pipe, _ = os.pipe()
    ended = engine_module().query(
        "SYSTEM START LISTEN TCP; SYSTEM START LISTEN HTTP; "
        f"SELECT * FROM file('/dev/fd/{pipe}', RawBLOB) FORMAT Null", "TSV", path=str(DATA))
    sys.exit(ended.error_message())


class Library(BaseHTTPRequestHandler):
    """As much of ClickHouse's HTTP interface as walferry and the tests use, with no users."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    INSERT = re.compile(rb"(INSERT INTO .*?) FORMAT (Native|RowBinary\w*)\n", re.S)
    NOT_SETTINGS = {"query", "default_format", "wait_end_of_query", "query_id", "database"}
    idle_sessions = SimpleQueue()

    @classmethod
    def session(cls):
        try:
            return cls.idle_sessions.get_nowait()
        except Empty:
            return engine_module().connect(f"{DATA}?config-file={CONFIG}")

    def read_body(self):
        if "Content-Length" in self.headers:
            size = int(self.headers["Content-Length"])
            if len(body := self.rfile.read(size)) < size:
                raise ConnectionError("the request was cut short")
            return body
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    @staticmethod
    def insert(session, *into_file_format):
        try:
            return session.query(b"%s FROM INFILE '%s' FORMAT %s" % into_file_format).bytes()
        except RuntimeError as error:
            # INFILE fills no MATERIALIZED column. SELECT does, but it would convert a wrong type.
            if "There is no column" not in str(error):
                raise
            return session.query(b"%s SELECT * FROM file('%s', %s)" % into_file_format).bytes()

    def run(self, statement, parameters):
        settings = {name: value for name, value in parameters.items()
                    if name not in self.NOT_SETTINGS}
        # The library runs no task that would finish a drop.
        if statement.startswith(b"DROP "):
            statement = statement.removesuffix(b" SYNC")
        session = self.session()
        try:
            if settings:
                session.query("SET " + ", ".join(f"{name} = '{value}'"
                                                 for name, value in settings.items()))
            with tempfile.NamedTemporaryFile(dir=".") as rows:
                if insert := self.INSERT.match(statement):
                    rows.write(statement[insert.end():])
                    rows.flush()
                    return self.insert(session, insert[1], rows.name.encode(), insert[2])
            return session.query(statement, parameters.get("default_format", "TSV")).bytes()
        finally:
            # DEFAULT would leave in place all the settings that this one has changed.
            if "compatibility" in settings:
                session.query("SET compatibility = ''")
            if settings:
                session.query("SET " + ", ".join(f"{name} = DEFAULT" for name in settings))
            self.idle_sessions.put(session)

    def do_POST(self):
        body, headers = self.read_body(), {"X-ClickHouse-Query-Id": "0"}
        try:
            status, reply = 200, self.run(body, dict(parse_qsl(urlsplit(self.path).query)))
        except (RuntimeError, UnicodeDecodeError) as error:
            status, reply = 500, getattr(error, "object", None) or str(error).encode()
            headers["X-ClickHouse-Exception-Code"] = re.search(rb"Code: (\d+)", reply)[1].decode()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(reply)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


def serve_library():
    Library.idle_sessions.put(Library.session())
    port = int(ElementTree.parse(CONFIG).findtext("http_port"))
    ThreadingHTTPServer.request_queue_size = 128
    ThreadingHTTPServer(("127.0.0.1", port), Library).serve_forever()


if __name__ == "__main__":
    globals()[f"serve_{sys.argv[1]}"]()
