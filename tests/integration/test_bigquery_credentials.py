"""Each kind of Google credential, against the stand-in's token and metadata servers."""

import json
import socket
from pathlib import Path

import pytest

from tests.bigquery.client import ALWAYS, StandIn
from tests.bigquery.helpers import ON_STAND_IN
from tests.integration.helpers import assert_refused, assert_said, create_numbers
from tests.support.certificates import make_certificate
from tests.support.system import LOOPBACK, wait_for

pytestmark = ON_STAND_IN


@pytest.fixture(autouse=True)
def table(source):
    create_numbers(source)


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return str(path)


def service_account(ferry, stand_in, **changes):
    key = stand_in.credentials("service-account") | changes
    ferry.env["GOOGLE_APPLICATION_CREDENTIALS"] = write_file(ferry.folder / "key.json", key)


def user(ferry, stand_in, **changes):
    path = Path(ferry.env["HOME"], ".config/gcloud/application_default_credentials.json")
    write_file(path, stand_in.credentials("user") | changes)


def metadata(ferry, stand_in):
    """Needs no file."""


def kinds_of_token(stand_in):
    return {name for name in stand_in.counters() if name.endswith("_tokens")} - {"test_tokens"}


@pytest.mark.parametrize("log_in", [service_account, user, metadata])
def test_tokens_are_renewed_before_they_expire_and_when_they_are_refused(
        ferry, source, stand_in, log_in):
    counter = f"{log_in.__name__}_tokens"
    log_in(ferry, stand_in)
    ferry.config["log_level"] = "debug"
    stand_in.configure(token_lifetime=8)
    process = ferry.start()

    def writes_until_renewed():
        source.run("UPDATE t SET v = v + 1")
        ferry.wait_until_equal("t")
        return stand_in.counters()[counter] >= 2

    wait_for(writes_until_renewed, "a second token")
    assert stand_in.counters()["unauthenticated"] == 0

    # The first needs REST, and the second gRPC alone.
    for statement in ("TRUNCATE t", "INSERT INTO t VALUES (1)"):
        stand_in.revoke_tokens()
        source.run(statement)
        ferry.wait_until_equal("t")
    assert stand_in.counters()["unauthenticated"] > 0
    assert kinds_of_token(stand_in) == {counter}
    assert "error" not in process.log and "standin." not in process.log


def test_the_setting_comes_before_the_variable_and_that_before_gcloud(ferry, stand_in):
    user(ferry, stand_in)
    service_account(ferry, stand_in)
    ferry.once()
    assert kinds_of_token(stand_in) == {"service_account_tokens"}
    ferry.config["destination"]["credentials_file"] = write_file(
        ferry.folder / "user.json", stand_in.credentials("user"))
    ferry.once()
    assert stand_in.counters()["user_tokens"] == stand_in.counters()["service_account_tokens"] == 1


def test_a_key_names_its_own_token_server(ferry, stand_in):
    service_account(ferry, stand_in)
    del ferry.config["destination"]["token_endpoint"]
    ferry.once()
    ferry.wait_until_equal("t", timeout=0)


@pytest.mark.parametrize("action", ["fail", "drop"])
def test_the_metadata_server_may_be_slow_to_start(ferry, stand_in, action):
    stand_in.inject("token", action, times=3)
    assert "error" not in ferry.once()


def test_a_token_serves_on_while_it_cannot_be_renewed(ferry, source, stand_in):
    ferry.once()
    stand_in.configure(token_lifetime=12)
    stand_in.inject("token", "fail", skip=1, times=ALWAYS)
    process = ferry.start()

    def writes_until_warned():
        source.run("UPDATE t SET v = v + 1")
        ferry.wait_until_equal("t")
        return "serves for now" in process.log

    wait_for(writes_until_warned, "a failed renewal")
    assert "error" not in process.log


@pytest.mark.parametrize("log_in, changes, words", [
    (service_account, {"private_key": "hunter2"}, ["key.json", "private_key"]),
    (service_account, {"client_email": ""}, ["key.json", "client_email"]),
    (service_account, {"client_email": "other@stand-in.invalid"},
     ["key.json", "invalid_grant", "account not found"]),
    (service_account, {"type": "gdch_service_account"}, ["key.json", "does not support"]),
    (user, {"refresh_token": "hunter2"}, ["invalid_grant", "expired or revoked", "gcloud auth"]),
], ids=["bad key", "no email", "unknown account", "other kind", "revoked login"])
def test_bad_credentials_get_one_message_with_no_secret(ferry, stand_in, log_in, changes, words):
    log_in(ferry, stand_in, **changes)
    output = assert_refused(ferry, *words)
    assert "hunter2" not in output and "PRIVATE KEY" not in output


def test_a_file_that_is_not_json_is_not_quoted(ferry):
    path = ferry.folder / "key.json"
    path.write_text('{"private_key": hunter2')
    ferry.env["GOOGLE_APPLICATION_CREDENTIALS"] = str(path)
    assert "hunter2" not in assert_refused(ferry, "key.json", "not a JSON object")


def test_no_credentials_at_all(ferry):
    with socket.socket() as deaf:
        deaf.bind((LOOPBACK, 0))
        ferry.env["GCE_METADATA_HOST"] = f"{LOOPBACK}:{deaf.getsockname()[1]}"
        assert_refused(ferry, "metadata server", "GOOGLE_APPLICATION_CREDENTIALS")


def test_a_missing_role_is_named(ferry, stand_in):
    stand_in.inject("rest", "fail", match="/queries", status=403, reason="accessDenied")
    assert_refused(ferry, "roles/bigquery.jobUser")


def test_the_default_scopes_of_a_vm_are_named_and_no_role(ferry, stand_in):
    stand_in.configure(metadata_scopes="https://www.googleapis.com/auth/devstorage.read_only")
    assert "roles/" not in assert_refused(ferry, "default scopes", "--scopes=cloud-platform")


def test_so_they_are_when_only_a_write_shows_it(ferry, stand_in):
    stand_in.inject("append", "drop", code="PERMISSION_DENIED", times=ALWAYS,
                    message="Request had insufficient authentication scopes.")
    process = ferry.start()
    process.wait_for_log("default scopes")
    assert "roles/" not in process.log


def test_rows_travel_over_tls_and_only_to_a_server_that_is_trusted(ferry, source, cleanup):
    certificate = make_certificate(ferry.folder)
    secure = cleanup.enter_context(StandIn(certificate.key, certificate.file))
    ferry.config["destination"] |= secure.destination()
    ferry.env |= secure.environment()
    assert_said(ferry.once(status=1), "cannot reach", secure.storage_endpoint)
    ferry.env["GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"] = str(certificate.file)
    ferry.once()
    assert secure.rest.query(f"SELECT COUNT(*) FROM {source.name}.t") == [(3,)]
