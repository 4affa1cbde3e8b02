"""Google's servers that issue tokens, and the check of the tokens that they issue."""

import datetime
import secrets
import time
from typing import NamedTuple

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from .access import email
from .errors import Refusal
from .members import WALFERRY

_AUDIENCE = "https://oauth2.googleapis.com/token"
_SCOPE = "https://www.googleapis.com/auth/"
_PLATFORM = _SCOPE + "cloud-platform"
_KEY_ID = "stand-in-key"
# It has no role in BigQuery, and may only impersonate.
_SOURCE = "serviceAccount:source@stand-in.invalid"
_POOL = "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/pool/providers/"
_PROVIDERS = {_POOL + "direct": WALFERRY, _POOL + "impersonating": _SOURCE}
_TOKEN_TYPE = "urn:ietf:params:oauth:token-type:"
IMPERSONATION = ["v1", "projects", "-", "serviceAccounts", f"{email(WALFERRY)}:generateAccessToken"]


class _Token(NamedTuple):
    expiry: float
    kind: str  # Of the credential that it came from.
    member: str
    scopes: list


def _oauth_error(code, description):
    return 400, {"error": code, "error_description": description}


class Auth:
    """A method that answers a request returns an HTTP status and a body."""

    def __init__(self, control):
        self._control = control
        self._key = None
        self._client = {"client_id": "stand-in", "client_secret": secrets.token_urlsafe() + "+&="}
        self._refresh_tokens = {member: "1//" + secrets.token_urlsafe()
                                for member in (WALFERRY, _SOURCE)}
        self._tokens = {}
        self.subject_token = None
        self.rotate_subject_token()

    def rotate_subject_token(self):
        self.subject_token = f"subject.{secrets.token_urlsafe()}+&="
        return self.subject_token

    def credentials(self, url, kind, source=None, impersonate=False, member=WALFERRY):
        """The content of a credentials file. `source` is that of the kind's first token."""
        impersonation = {"service_account_impersonation_url": "/".join([url, *IMPERSONATION])}
        if kind == "impersonated":
            return {"type": "impersonated_service_account", "delegates": [], **impersonation,
                    "source_credentials": self.credentials(url, source, member=_SOURCE)}
        if kind == "external-account":
            return {"type": "external_account", "token_url": f"{url}/v1/token",
                    "audience": _POOL + ("impersonating" if impersonate else "direct"),
                    "subject_token_type": _TOKEN_TYPE + "jwt", "credential_source": source,
                    **(impersonation if impersonate else {})}
        if kind == "user":
            return {"type": "authorized_user", "refresh_token": self._refresh_tokens[member],
                    **({"quota_project_id": "quota-project"} if member == WALFERRY else {}),
                    **self._client}
        self._key = self._key or rsa.generate_private_key(65537, 2048)
        pem = self._key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8,
                                      serialization.NoEncryption())
        return {"type": "service_account", "client_email": email(member), "private_key_id": _KEY_ID,
                "private_key": pem.decode(), "token_uri": f"{url}/token"}

    def grant(self, form):
        """The OAuth endpoint."""
        grant = form.get("grant_type")
        if grant == "urn:ietf:params:oauth:grant-type:jwt-bearer":
            return self._grant_to_key(form.get("assertion", ""))
        if grant != "refresh_token":
            return _oauth_error("unsupported_grant_type", f"Invalid grant_type: {grant}")
        if any(form.get(name) != value for name, value in self._client.items()):
            return 401, _oauth_error("invalid_client", "The OAuth client was not found.")[1]
        for member, token in self._refresh_tokens.items():
            if form.get("refresh_token") == token:
                return 200, self.issue("user", member)
        return _oauth_error("invalid_grant", "Token has been expired or revoked.")

    def _grant_to_key(self, assertion):
        if self._key is None:
            return _oauth_error("invalid_grant", "Invalid grant: account not found")
        try:
            claims = jwt.decode(assertion, self._key.public_key(), ["RS256"], audience=_AUDIENCE,
                                leeway=5, options={"require": ["iss", "iat", "exp"]})
        except (jwt.ExpiredSignatureError, jwt.ImmatureSignatureError):
            claims = None
        except jwt.InvalidTokenError:
            return _oauth_error("invalid_grant", "Invalid JWT Signature.")
        if claims is None or claims["exp"] - claims["iat"] > 3600:
            return _oauth_error("invalid_grant", "Invalid JWT: Token must be a short-lived token "
                                "(60 minutes) and in a reasonable timeframe.")
        member, scopes = f"serviceAccount:{claims['iss']}", claims.get("scope", "").split(" ")
        if member not in (WALFERRY, _SOURCE):
            return _oauth_error("invalid_grant", "Invalid grant: account not found")
        if jwt.get_unverified_header(assertion).get("kid") != _KEY_ID:
            return _oauth_error("invalid_grant", "Invalid JWT Signature.")
        if not all(scope.startswith(_SCOPE) for scope in scopes):
            return _oauth_error("invalid_scope", "Invalid OAuth scope or ID token audience.")
        return 200, self.issue("service_account", member, scopes)

    def exchange(self, form):
        """The Security Token Service."""
        expected = {"grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
                    "requested_token_type": _TOKEN_TYPE + "access_token",
                    "subject_token_type": _TOKEN_TYPE + "jwt"}
        for name, value in expected.items():
            if form.get(name) != value:
                return _oauth_error("invalid_request", f'Invalid value for "{name}".')
        if not form.get("scope"):
            return _oauth_error("invalid_request", "Scope(s) must be provided.")
        if form.get("audience") not in _PROVIDERS:
            return _oauth_error("invalid_target", 'The target service indicated by the "audience" '
                                "parameters is invalid.")
        if form.get("subject_token") != self.subject_token:
            return _oauth_error("invalid_grant", "ID Token is stale to sign-in.")
        token = self.issue("sts", _PROVIDERS[form["audience"]], form["scope"].split(" "))
        return 200, {**token, "issued_token_type": expected["requested_token_type"]}

    def impersonate(self, headers, body):
        """The IAM Credentials API, which raises its refusals."""
        member = self.member(headers, "iam")
        if member != _SOURCE or not self._control.settings.may_impersonate:
            raise Refusal(403, "forbidden", "Permission 'iam.serviceAccounts.getAccessToken' "
                          "denied on resource (or it may not exist).", "IAM_PERMISSION_DENIED")
        lifetime, scopes = body.get("lifetime", "3600s"), body.get("scope")
        if (set(body) - {"scope", "lifetime", "delegates"} or not isinstance(scopes, list)
                or not scopes or lifetime[-1] != "s" or not 0 < int(lifetime[:-1]) <= 3600):
            raise Refusal(400, "badRequest", "Request contains an invalid argument.")
        seconds = min(int(lifetime[:-1]), self._control.settings.token_lifetime)
        expiry = datetime.datetime.fromtimestamp(int(time.time()) + seconds, datetime.timezone.utc)
        token = self.issue("impersonated", WALFERRY, scopes, seconds)
        return 200, {"accessToken": token["access_token"],
                     "expireTime": expiry.strftime("%Y-%m-%dT%H:%M:%SZ")}

    def issue(self, kind, member, scopes=(_PLATFORM,), lifetime=None):
        lifetime = lifetime or self._control.settings.token_lifetime
        token = "standin." + secrets.token_urlsafe()
        self._tokens[token] = _Token(time.monotonic() + lifetime, kind, member, scopes)
        self._control.count(f"{kind}_tokens")
        return {"access_token": token, "expires_in": lifetime, "token_type": "Bearer"}

    def revoke_tokens(self):
        self._tokens = {text: token for text, token in self._tokens.copy().items()
                        if token.kind == "test"}

    def is_for(self, headers, member):
        token = self._tokens.get(headers.get("authorization", "").partition(" ")[2])
        return token is not None and token.member == member

    def member(self, headers, *scopes):
        """Who makes a request, if their token has one of these scopes or that of all Cloud."""
        scheme, _, text = headers.get("authorization", "").partition(" ")
        token = self._tokens.get(text)
        if scheme != "Bearer" or token is None or time.monotonic() >= token.expiry or (
                (token.kind, token.member) == ("user", WALFERRY)
                and headers.get("x-goog-user-project") != "quota-project"):
            self._control.count("unauthenticated")
            raise Refusal(401, "authError", "Request had invalid authentication credentials.")
        if {_PLATFORM, *(_SCOPE + scope for scope in scopes)}.isdisjoint(token.scopes):
            raise Refusal(403, "insufficientPermissions", "Request had insufficient authentication "
                          "scopes.", "ACCESS_TOKEN_SCOPE_INSUFFICIENT")
        return token.member
