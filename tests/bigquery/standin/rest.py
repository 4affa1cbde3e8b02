"""The HTTP side: BigQuery's REST API, the token servers, and the tests' controls."""

import contextlib
import http.server
import json
import sys
import time
import urllib.parse

from .auth import IMPERSONATION
from .errors import Refusal, invalid, not_found
from .jobs import Jobs
from .members import TESTER, WALFERRY
from .methods import Request
from .steering import Steering

_METADATA = ["computeMetadata", "v1", "instance", "service-accounts", "default"]
_FORM = "application/x-www-form-urlencoded"


class RestServer(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, store, auth, control):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.store, self.auth, self.control = store, auth, control
        self.jobs = Jobs(store, control)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.steering = Steering(self)

    def handle_error(self, request, client_address):
        # Tests kill their clients.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        """Keeps requests out of the tests' output."""

    def _handle(self):
        url = urllib.parse.urlsplit(self.path)
        path = [urllib.parse.unquote(part) for part in url.path.split("/")[1:]]
        content = self._content()
        if path[0] == "stand-in":
            command = getattr(self.server.steering, path[1])
            self._reply(*self._guarded(lambda: (200, command(**json.loads(content)))))
            return
        control, is_api = self.server.control, path[0] == "bigquery"
        is_watched = is_api and not self.server.auth.is_for(self.headers, TESTER)
        if is_watched:
            control.logs["requests"].append((self.command, url.path))
        with control.gauge("most_rest_in_flight") if is_watched else contextlib.nullcontext():
            fault, _ = control.strike("rest" if is_api else "token", f"{self.command} {url.path}")
            if fault is None or fault.action.startswith("store_and_"):
                status, body = self._guarded(
                    lambda: self._serve(path, dict(urllib.parse.parse_qsl(url.query)), content))
            time.sleep(control.settings.reply_delay)
        if fault is None:
            self._reply(status, body)
        elif fault.action.endswith("drop"):
            self.close_connection = True
        elif fault.reason:
            self._reply(fault.status, Refusal(fault.status, fault.reason, fault.message).body())
        else:
            self._reply(fault.status, None)

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = _handle

    def _content(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        content = b""
        while size := int(self.rfile.readline(), 16):
            content += self.rfile.read(size + 2)[:size]
        self.rfile.readline()
        return content

    def _reply(self, status, body):
        content = body if isinstance(body, bytes) else (
            b"" if body is None else json.dumps(body).encode())
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Metadata-Flavor", "Google")
        self.end_headers()
        self.wfile.write(content)

    def _guarded(self, serve):
        try:
            return serve()
        except (KeyError, ValueError) as error:
            return 400, invalid(f"Malformed request: {error!r}").body()
        except Refusal as refusal:
            return refusal.status, refusal.body()

    def _json(self, content):
        if content and self.headers.get_content_type() != "application/json":
            raise invalid("The body is not JSON")
        return json.loads(content or "{}")

    def _serve(self, path, parameters, content):
        if path[:3] != ["bigquery", "v2", "projects"] or len(path) < 5:
            return self._serve_tokens(path, content)
        server = self.server
        request = Request(server.store, server.jobs, server.auth.member(self.headers, "bigquery"),
                          self.command, parameters, self._json(content),
                          self.headers.get("If-Match"))
        with server.store.lock:
            body = request.answer(path[3], path[4:])
        return 204 if body is None else 200, body

    def _serve_tokens(self, path, content):
        auth, scopes = self.server.auth, self.server.control.settings.metadata_scopes.split()
        if (self.command, self.headers.get_content_type()) == ("POST", _FORM):
            if serve := {"token": auth.grant, "v1/token": auth.exchange}.get("/".join(path)):
                return serve(dict(urllib.parse.parse_qsl(content.decode())))
        elif (self.command, path) == ("POST", IMPERSONATION):
            return auth.impersonate(self.headers, self._json(content))
        elif (self.command, path) == ("GET", ["subject-token"]):
            is_meant = self.headers.get("Metadata") == "True"
            return (200, {"access_token": auth.subject_token}) if is_meant else (400, None)
        elif (self.command, path[:-1]) == ("GET", _METADATA):
            if self.headers.get("Metadata-Flavor") != "Google":
                return 403, None
            if path[-1] == "token":
                return 200, auth.issue("metadata", WALFERRY, scopes)
            if path[-1] == "scopes":
                return 200, "".join(f"{scope}\n" for scope in scopes).encode()
        raise not_found(self.path)
