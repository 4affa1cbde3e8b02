"""Google credentials that need no key: workload identity federation, and impersonation."""

import json
import time

import pytest

from tests.bigquery.helpers import ON_STAND_IN
from tests.bigquery.identity_mock import AUDIENCE, AWS_REGION, TOKEN_TYPE, IdentityMock
from tests.integration.helpers import assert_refused, create_numbers

pytestmark = ON_STAND_IN
ALLOW = "GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES"
AWS_VARIABLES = ["AWS_REGION", "AWS_DEFAULT_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY",
                 "AWS_SESSION_TOKEN"]


@pytest.fixture(autouse=True)
def table(ferry, source):
    create_numbers(source)
    ferry.config["log_level"] = "debug"
    ferry.env |= dict.fromkeys([*AWS_VARIABLES, ALLOW], "")


@pytest.fixture
def mock(stand_in, cleanup):
    return cleanup.enter_context(IdentityMock(stand_in.token))


def log_in(ferry, content):
    path = ferry.folder / "account.json"
    path.write_text(json.dumps(content))
    ferry.env["GOOGLE_APPLICATION_CREDENTIALS"] = str(path)


def assert_secret(output, *secrets):
    for secret in secrets:
        assert not any(secret[at:at + 10] in output for at in range(len(secret) - 9)), output


def copies(ferry, *secrets):
    assert_secret(ferry.once(), *secrets)
    ferry.wait_until_equal("t", timeout=0)


def program(ferry, script, **settings):
    """A source that runs this shell script."""
    path = ferry.folder / "subject"
    path.write_text(f"#!/bin/sh\ncd '{ferry.folder}'\n{script}\n")
    path.chmod(0o700)
    ferry.env[ALLOW] = "1"
    return {"executable": {"command": f"{path} --first  $HOME", **settings}}


def answer(mock, **changes):
    return json.dumps({"version": 1, "success": True, "token_type": TOKEN_TYPE + "jwt",
                       "id_token": mock.subject, "expiration_time": int(time.time()) + 600,
                       **changes})


@pytest.mark.parametrize("kind, impersonate", [("file", False), ("json-file", True), ("url", True)])
def test_a_subject_token_is_fetched_anew_for_each_exchange(
        ferry, source, stand_in, kind, impersonate):
    log_in(ferry, stand_in.credentials("external-account", source=kind, impersonate=impersonate))
    process = ferry.follow()
    stand_in.rotate_subject_token()
    stand_in.revoke_tokens()
    source.run("UPDATE t SET v = 1")
    ferry.wait_until_equal("t")
    counters = stand_in.counters()
    assert counters["sts_tokens"] == 2 and counters["impersonated_tokens"] == 2 * impersonate
    assert "standin." not in process.log


@pytest.mark.parametrize("caller", ["user", "service-account"])
def test_a_service_account_is_impersonated(ferry, stand_in, caller):
    log_in(ferry, stand_in.credentials("impersonated", source=caller))
    stand_in.configure(may_impersonate=False)
    output = assert_refused(ferry, "iam.serviceAccounts.getAccessToken", "TokenCreator")
    assert "standin." not in output
    stand_in.configure(may_impersonate=True)
    copies(ferry)
    assert stand_in.counters()["impersonated_tokens"] == 1


def test_a_url_gets_its_headers_and_a_workforce_pool_its_project(ferry, mock):
    log_in(ferry, mock.account(
        {"url": f"{mock.url}/subject", "headers": {"Authorization": f"Bearer {mock.password}"},
         "format": {"type": "json", "subject_token_field_name": "value"}},
        workforce_pool_user_project="billed"))
    copies(ferry, mock.subject, mock.password)
    assert json.loads(mock.forms[0]["options"]) == {"userProject": "billed"}


def test_a_workforce_login_is_refreshed(ferry, mock):
    log_in(ferry, {"type": "external_account_authorized_user", "token_url": f"{mock.url}/sts",
                   "refresh_token": mock.subject, "client_id": "cli",
                   "client_secret": mock.password})
    copies(ferry, mock.subject, mock.password)
    assert mock.forms[0]["client"] == f"cli:{mock.password}"


@pytest.mark.parametrize("from_environment", [False, True], ids=["metadata", "environment"])
def test_aws_signs_for_walferry(ferry, mock, from_environment):
    log_in(ferry, mock.aws_account())
    if from_environment:
        ferry.env |= dict(zip(AWS_VARIABLES[1:], [AWS_REGION, *mock.aws_key.values()]))
    copies(ferry, mock.aws_key["SecretAccessKey"], mock.aws_key["Token"])
    assert mock.paths == ([] if from_environment else [
        "/aws/session", "/aws/zone", "/aws/roles", "/aws/roles/ferry"]) + ["/sts"]


def test_a_program_runs_only_if_allowed_and_once_for_an_answer_that_it_keeps(ferry, mock):
    runs = ferry.folder / "runs"
    log_in(ferry, mock.account(program(
        ferry, f"""echo "$1 $2 $GOOGLE_EXTERNAL_ACCOUNT_AUDIENCE" >> runs; echo {mock.subject} >&2
                   echo '{answer(mock)}' | tee "$GOOGLE_EXTERNAL_ACCOUNT_OUTPUT_FILE" """,
        output_file=str(ferry.folder / "kept"))))
    ferry.env[ALLOW] = "true"
    assert_refused(ferry, f"{ALLOW}=1")
    assert not runs.exists()

    ferry.env[ALLOW] = "1"
    (ferry.folder / "kept").write_text(answer(mock, id_token="old", expiration_time=1))
    for _ in range(2):
        copies(ferry, mock.subject)
    assert runs.read_text() == f"--first $HOME {AUDIENCE}\n"


def test_a_program_that_fails_is_not_quoted(ferry, mock):
    failed = json.dumps({"version": 1, "success": False, "code": "401", "message": "Log in again"})
    for script, words in [
            (f"echo {mock.subject}; echo {mock.subject} >&2; exit 3", ["status 3"]),
            (f"echo {mock.subject}", ["not JSON"]),
            (f"yes {mock.subject}", ["1 MiB"]),
            (f"echo '{failed}'; exit 1", ["401", "Log in again"]),
            (f"echo '{answer(mock, version=2)}'", ['"version": 1']),
            (f"echo '{answer(mock, expiration_time=1)}'", ["expired"]),
            (f"echo '{answer(mock, token_type=TOKEN_TYPE + 'saml2')}'", ["saml_response"]),
            ("sleep 600", ["within 5 s"])]:
        log_in(ferry, mock.account(program(ferry, script, timeout_millis=5000)))
        assert_secret(assert_refused(ferry, "the program", *words), mock.subject)
    assert mock.paths == []


def test_a_refusal_keeps_its_description_but_not_the_secrets_that_it_echoes(ferry, mock):
    (ferry.folder / "subject").write_text(mock.subject + "\n")
    mock.echoes = True
    for account, words in [
            (mock.account({"file": str(ferry.folder / "subject")}, client_id="cli",
                          client_secret=mock.password), ["The audience does not match"]),
            (mock.aws_account(), ["invalid_grant", "The audience does not match"]),
            (mock.account({"url": f"{mock.url}/subject?key={mock.subject}",
                           "headers": {"X-Key": mock.password}}), ["401", "X-Key"])]:
        log_in(ferry, account)
        assert_secret(assert_refused(ferry, *words), mock.subject, mock.password,
                      mock.aws_key["SecretAccessKey"], mock.aws_key["Token"])


def test_a_file_that_cannot_work_is_refused_by_name(ferry, mock):
    subject = {"url": f"{mock.url}/subject"}
    aws = mock.aws_account()["credential_source"]
    impersonated = {"type": "impersonated_service_account",
                    "service_account_impersonation_url": f"{mock.url}/a:generateAccessToken"}
    for account, *words in [
            (mock.account({"certificate": {}}), "X.509", "does not support"),
            (mock.account({}), "exactly one source"),
            (mock.account(subject | {"file": "subject"}), "exactly one source"),
            (mock.account({"file": str(ferry.folder / "absent")}), "absent", "cannot be read"),
            (mock.account(subject, audience=""), '"audience"'),
            (mock.account(subject | {"format": {"type": "xml"}}), "credential_source.format.type"),
            (mock.account(subject | {"headers": {"A": "b\r\nC: d"}}), "credential_source.headers"),
            (mock.account(aws | {"environment_id": "aws2"}), "aws1"),
            (mock.account(program(ferry, "", timeout_millis=1)), "timeout_millis", "5000"),
            (mock.account({"executable": {"command": str(ferry.folder / "absent")}}),
             "cannot be started"),
            (impersonated, "source_credentials"),
            (impersonated | {"source_credentials": impersonated}, "source_credentials.type"),
            (impersonated | {"delegates": [1]}, "delegates")]:
        log_in(ferry, account)
        assert_refused(ferry, "account.json", *words)
    assert mock.paths == []
