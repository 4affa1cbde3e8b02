"""Google's token endpoint and the metadata server, and the check of the tokens they issue."""

import secrets
import time

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

_AUDIENCE = "https://oauth2.googleapis.com/token"
_SCOPES = {f"https://www.googleapis.com/auth/{name}" for name in ("bigquery", "cloud-platform")}
_EMAIL = "walferry@stand-in.invalid"
_KEY_ID = "stand-in-key"


class Auth:
    def __init__(self, control):
        self._control = control
        self._key = None
        self._user = {"client_id": "stand-in", "client_secret": secrets.token_urlsafe() + "+&=",
                      "refresh_token": "1//" + secrets.token_urlsafe()}
        # By token: when it expires, and the kind of credential that it came from.
        self._tokens = {}

    def service_account_file(self, token_uri):
        self._key = self._key or rsa.generate_private_key(65537, 2048)
        pem = self._key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8,
                                      serialization.NoEncryption())
        return {"type": "service_account", "client_email": _EMAIL, "private_key_id": _KEY_ID,
                "private_key": pem.decode(), "token_uri": token_uri}

    def user_file(self):
        return {"type": "authorized_user", "quota_project_id": "quota-project", **self._user}

    def exchange(self, form):
        """Answers the token endpoint with an HTTP status and a body."""
        grant = form.get("grant_type")
        if grant == "refresh_token":
            if all(form.get(name) == value for name, value in self._user.items()):
                return 200, self.issue("user")
        elif grant != "urn:ietf:params:oauth:grant-type:jwt-bearer":
            return 400, {"error": "unsupported_grant_type"}
        elif self._is_signed(form.get("assertion", "")):
            return 200, self.issue("service_account")
        return 400, {"error": "invalid_grant"}

    def _is_signed(self, assertion):
        if self._key is None:
            return False
        try:
            claims = jwt.decode(assertion, self._key.public_key(), ["RS256"], audience=_AUDIENCE,
                                issuer=_EMAIL, leeway=5, options={"require": ["iat", "exp"]})
        except jwt.InvalidTokenError:
            return False
        return (jwt.get_unverified_header(assertion).get("kid") == _KEY_ID
                and claims["exp"] - claims["iat"] <= 3600
                and not _SCOPES.isdisjoint(claims.get("scope", "").split(" ")))

    def issue(self, kind, lifetime=None):
        lifetime = lifetime or self._control.settings.token_lifetime
        token = "standin." + secrets.token_urlsafe()
        self._tokens[token] = (time.monotonic() + lifetime, kind)
        self._control.count(f"{kind}_tokens")
        return {"access_token": token, "expires_in": lifetime, "token_type": "Bearer"}

    def revoke_tokens(self):
        self._tokens = {token: entry for token, entry in self._tokens.copy().items()
                        if entry[1] == "test"}

    def accepts(self, headers):
        scheme, _, token = headers.get("authorization", "").partition(" ")
        expiry, kind = self._tokens.get(token, (0, None))
        billed = kind != "user" or headers.get("x-goog-user-project") == "quota-project"
        if scheme == "Bearer" and time.monotonic() < expiry and billed:
            return True
        self._control.count("unauthenticated")
        return False
