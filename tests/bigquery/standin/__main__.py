"""Serves on free loopback ports, prints the addresses as JSON, and ends when its input does.

Given the files of a key and its certificate, it serves gRPC over TLS.
"""

import gc
import json
import os
import sys
import threading

from .auth import Auth
from .control import Control
from .rest import RestServer
from .sql_engine import describe_view
from .store import Store
from .write_api import WriteService


def main():
    # Collections over millions of stored rows would show up as latency.
    gc.set_threshold(100_000, 50, 1000)
    control = Control()
    store, auth = Store(control, describe_view), Auth(control)
    rest = RestServer(store, auth, control)
    storage = WriteService(store, auth, control, tls_files=sys.argv[1:])
    threading.Thread(target=rest.serve_forever, daemon=True).start()
    print(json.dumps({"rest": rest.url, "storage": storage.url}), flush=True)
    sys.stdin.read()
    # There is nothing to save, and open calls would hold up an orderly exit.
    os._exit(0)


main()
