"""On one loopback port: an identity provider, EC2's metadata server and Google's token exchange.

It is for the sources of a subject token that the stand-in lacks, and for servers that echo secrets.
"""

import base64
import hashlib
import hmac
import json
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.support.system import LOOPBACK

AUDIENCE = "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p/providers/q"
TOKEN_TYPE = "urn:ietf:params:oauth:token-type:"
AWS_TOKEN_TYPE = "urn:ietf:params:aws:token-type:aws4_request"
AWS_REGION = "eu-north-1"
Reply = tuple[int, Any]


class IdentityMock:
    """A context manager. Whoever proves to be the subject gets `access_token`."""

    def __init__(self, access_token: str) -> None:
        self.access_token = access_token
        self.subject = secrets.token_urlsafe(48)
        self.password = secrets.token_urlsafe()
        self.aws_key = {"AccessKeyId": "ASIAMOCK", "SecretAccessKey": secrets.token_hex() + "/+",
                        "Token": secrets.token_hex() + "+/="}
        # With this set, the exchange refuses everyone, and repeats what it was sent.
        self.echoes = False
        self.paths: list[str] = []
        self.forms: list[dict[str, str]] = []
        self._server = ThreadingHTTPServer((LOOPBACK, 0), _handler_for(self))
        self.url = f"http://{LOOPBACK}:{self._server.server_port}"

    def __enter__(self) -> "IdentityMock":
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def account(self, source: dict[str, Any], **more: Any) -> dict[str, Any]:
        """An `external_account` file with this source."""
        return {"type": "external_account", "audience": AUDIENCE, "token_url": f"{self.url}/sts",
                "subject_token_type": TOKEN_TYPE + "jwt", "credential_source": source, **more}

    def aws_account(self) -> dict[str, Any]:
        """Only Google would call the URL that is signed."""
        return self.account(
            {"environment_id": "aws1", "region_url": f"{self.url}/aws/zone",
             "url": f"{self.url}/aws/roles", "imdsv2_session_token_url": f"{self.url}/aws/session",
             "regional_cred_verification_url":
                 "https://sts.{region}.aws.invalid?Version=2011-06-15&Action=GetCallerIdentity"},
            subject_token_type=AWS_TOKEN_TYPE)

    def answer(self, method: str, path: str, headers: Any, body: str) -> Reply:
        self.paths.append(path)
        if (method, path) == ("POST", "/sts"):
            return self._exchange(dict(parse_qsl(body)), headers.get("Authorization", ""))
        if (method, path) == ("PUT", "/aws/session"):
            return (200, self.password) if headers["X-aws-ec2-metadata-token-ttl-seconds"] else (
                400, "")
        if path.startswith("/aws/") and headers["X-aws-ec2-metadata-token"] == self.password:
            return 200, {"/aws/zone": f"{AWS_REGION}b", "/aws/roles": "ferry",
                         "/aws/roles/ferry": self.aws_key}[path]
        if path == "/subject" and headers["Authorization"] == f"Bearer {self.password}":
            return 200, {"value": self.subject}
        return 401, {"error": "unauthorized", "error_description": f"{path} {headers}"}

    def _exchange(self, form: dict[str, str], authorization: str) -> Reply:
        self.forms.append(form | {"client": base64.b64decode(authorization[6:]).decode()})
        token = form.get("subject_token") or form.get("refresh_token", "")
        if self.echoes:
            return 400, {"error": "invalid_grant", "error_description":
                         f"The audience does not match.\n{token[:40]}... {authorization} {token}"}
        aws = form.get("subject_token_type") == AWS_TOKEN_TYPE
        if not (self._is_signed(json.loads(unquote(token))) if aws else token == self.subject):
            return 400, {"error": "invalid_grant", "error_description": "Not the subject."}
        return 200, {"access_token": self.access_token, "expires_in": 3600}

    def _is_signed(self, request: dict[str, Any]) -> bool:
        """By AWS's Signature Version 4, over every header."""
        headers = {each["key"].lower(): each["value"] for each in request["headers"]}
        authorization, url = headers.pop("authorization"), urlsplit(request["url"])
        names = ";".join(sorted(headers))
        canonical = "\n".join([
            request["method"], "/", "&".join(sorted(url.query.split("&"))),
            *(f"{name}:{headers[name]}" for name in sorted(headers)), "", names,
            hashlib.sha256().hexdigest()])
        scope = f"{headers['x-amz-date'][:8]}/{AWS_REGION}/sts/aws4_request"
        signature = f"AWS4{self.aws_key['SecretAccessKey']}".encode()
        for part in [*scope.split("/"), "\n".join([
                "AWS4-HMAC-SHA256", headers["x-amz-date"], scope,
                hashlib.sha256(canonical.encode()).hexdigest()])]:
            signature = hmac.digest(signature, part.encode(), "sha256")
        return bool(
            authorization == f"AWS4-HMAC-SHA256 Credential={self.aws_key['AccessKeyId']}/{scope}, "
                             f"SignedHeaders={names}, Signature={signature.hex()}"
            and headers["host"] == url.netloc == f"sts.{AWS_REGION}.aws.invalid"
            and headers["x-amz-security-token"] == self.aws_key["Token"]
            and headers["x-goog-cloud-target-resource"] == AUDIENCE)


def _handler_for(mock: IdentityMock) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        def _serve(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            status, content = mock.answer(self.command, self.path, self.headers, body)
            self.send_response(status)
            self.end_headers()
            text = content if isinstance(content, str) else json.dumps(content)
            self.wfile.write(text.encode())

        do_GET = do_PUT = do_POST = _serve

        def log_message(self, *_: Any) -> None:
            pass

    return Handler
