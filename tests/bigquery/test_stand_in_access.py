"""The stand-in's permissions, policies and credentials are those of Google's documentation."""

import json
import urllib.parse
import urllib.request
from pathlib import Path

import pytest

from tests.bigquery.client import PROJECT, TESTER, WALFERRY
from tests.bigquery.rest_client import RestClient, RestError, send
from tests.bigquery.samples import FIELDS, Sample, refused

ANN = "user:ann@example.com"
VIEWER, EDITOR, OWNER = (f"roles/bigquery.data{name}" for name in ("Viewer", "Editor", "Owner"))
SCOPE = "https://www.googleapis.com/auth/"


@pytest.fixture
def data(idle_stand_in):
    sample = Sample(idle_stand_in)
    sample.table("t")
    sample.upsert("t", (1, "one"), (2, "two"))
    return sample


@pytest.fixture
def ann(idle_stand_in):
    return idle_stand_in.as_member(ANN)


def test_a_role_holds_on_its_table_or_dataset_alone(data, ann):
    data.table("u")
    with refused("bigquery.tables.getData denied on table"):
        ann.query(f"SELECT id FROM {data.name}.t")
    data.service.grant(ANN, VIEWER, data.name, "t")
    assert ann.query(f"SELECT COUNT(*) FROM {data.name}.t") == [(2,)]
    with refused("HTTP 403"):
        ann.table(data.name, "u")
    data.service.grant(ANN, VIEWER, data.name)
    assert ann.table(data.name, "u")["type"] == "TABLE"
    with refused("bigquery.tables.update denied"):
        data.patch("u", by=ann, description="mine")
    assert "PERMISSION_DENIED" in data.upsert("t", (3, "three"), by=ANN)


def test_a_missing_dataset_is_forbidden_without_a_role_on_the_project(data):
    member = "user:maker@example.com"
    data.service.set_roles(member, "bigquery.datasets.create")
    maker = data.service.as_member(member)
    with refused("HTTP 403.*or it may not exist"):
        maker.table("later", "t")
    with refused("HTTP 404"):
        data.service.as_member(WALFERRY).table("later", "t")
    maker.call("POST", "/datasets", {"datasetReference": {"datasetId": "later"}})
    with refused("HTTP 404"):
        maker.table("later", "t")
    with refused("bigquery.jobs.create"):
        maker.query("SELECT 1")


def test_only_an_owner_sets_a_tables_policy_and_it_ends_with_the_table(data, ann):
    path = f"{data.path}/tables/t"
    policy = {"bindings": [{"role": VIEWER, "members": [ANN]}], "etag": "ACAB"}
    with refused("setIamPolicy denied"):
        data.service.as_member(WALFERRY).call("POST", f"{path}:setIamPolicy", {"policy": policy})
    data.rest.call("POST", f"{path}:setIamPolicy", {"policy": policy})
    with refused("HTTP 409"):
        data.rest.call("POST", f"{path}:setIamPolicy", {"policy": policy})
    assert ann.call("POST", f"{path}:getIamPolicy", {})["bindings"] == policy["bindings"]
    data.rest.call("DELETE", path)
    data.table("t")
    with refused("HTTP 403"):
        ann.table(data.name, "t")


@pytest.mark.parametrize("authorized", ["v", None], ids=["view", "dataset"])
def test_an_authorized_view_reads_for_others_and_needs_an_owner_to_change(data, ann, authorized):
    shown, editor = Sample(data.service), data.service.as_member(WALFERRY)
    view = {"query": f"SELECT id FROM `{PROJECT}.{data.name}.t`", "useLegacySql": False}
    shown.table("v", view=view)
    shown.patch("v", by=editor, view=view)
    data.service.grant(ANN, VIEWER, shown.name)
    with refused(f"denied on table {PROJECT}:{data.name}.t"):
        ann.query(f"SELECT * FROM {shown.name}.v")
    data.service.authorize(data.name, shown.name, authorized)
    with refused(f"bigquery.datasets.update denied on dataset {PROJECT}:{shown.name}"):
        shown.patch("v", by=editor, view=view)
    data.service.grant(WALFERRY, OWNER, shown.name)
    shown.patch("v", by=editor, view=view)
    assert ann.query(f"SELECT * FROM {shown.name}.v") == [(1,), (2,)]


def test_a_function_is_authorized_by_name_and_only_until_it_changes(data, ann):
    shown = Sample(data.service)
    reference = {"projectId": PROJECT, "datasetId": shown.name, "routineId": "f"}
    function = {"routineReference": reference, "routineType": "TABLE_VALUED_FUNCTION",
                "language": "SQL", "arguments": [{"name": "n", "dataType": {"typeKind": "INT64"}}],
                "definitionBody": f"SELECT v FROM `{PROJECT}.{data.name}.t` WHERE id = n"}
    data.rest.call("POST", f"{shown.path}/routines", function)
    data.service.grant(ANN, VIEWER, shown.name)
    data.service.authorize(data.name, shown.name)
    without, query = data.rest.call("GET", data.path)["access"], f"SELECT * FROM {shown.name}.f(1)"
    for _ in range(2):
        with refused("HTTP 403"):
            ann.query(query)
        for access in (without, [*without, {"routine": reference}]):
            data.rest.call("PATCH", data.path, {"access": access})
        assert ann.query(query) == [("one",)]
        data.rest.call("PUT", f"{shown.path}/routines/f", function)


@pytest.mark.parametrize("kind", ["policyTags", "dataPolicies"])
def test_a_columns_policy_holds_through_views_and_patches(data, ann, kind):
    protect = data.service.policy_tag if kind == "policyTags" else data.service.data_policy
    name = protect(data.name, readers=[TESTER], masked=[ANN])
    policy = {"names": [name]} if kind == "policyTags" else [{"name": name}]
    protected, editor = [FIELDS[0], {**FIELDS[1], kind: policy}], data.service.as_member(WALFERRY)
    with refused("setCategory|setColumnDataPolicy"):
        data.patch("t", by=editor, schema={"fields": protected})
    data.patch("t", schema={"fields": protected})
    assert data.patch("t", by=editor, schema={"fields": FIELDS})["schema"]["fields"][1][kind]
    data.view("v", "SELECT * FROM {}.t")
    data.service.grant(ANN, VIEWER, data.name)
    assert data.query("SELECT v FROM {}.v") == [("one",), ("two",)]
    assert data.query("SELECT v FROM {}.v", by=ann) == [(None,), (None,)]
    assert data.query("SELECT id FROM {}.v", by=editor) == [(1,), (2,)]
    with refused("HTTP 403.*fine-grained reader"):
        data.query("SELECT id FROM {}.v WHERE v = 'one'", by=editor)
    assert ann.call("GET", f"{data.path}/tables/t/data?selectedFields=id")["totalRows"] == "2"
    with refused("HTTP 403"):
        ann.call("GET", f"{data.path}/tables/t/data")
    assert data.upsert("t", (3, "three"), by=WALFERRY) == ""
    data.patch("t", schema={"fields": [{**field, kind: policy} for field in FIELDS]})
    assert "PERMISSION_DENIED" in data.upsert("t", (4, "four"), by=WALFERRY)


def test_row_policies_hide_every_row_from_those_they_do_not_name(data, ann):
    policies, editor = f"{data.path}/tables/t/rowAccessPolicies", data.service.as_member(WALFERRY)
    create = f"CREATE ROW ACCESS POLICY p ON {{}}.t GRANT TO ('{ANN}') FILTER USING (v = \"two\"\n)"
    with refused("rowAccessPolicies.create denied"):
        data.query(create, by=editor)
    data.query(create)
    data.service.grant(ANN, VIEWER, data.name)
    assert data.query("SELECT id FROM {}.t", by=ann) == [(2,)]
    assert data.query("SELECT id FROM {}.t") == []
    job = data.start("SELECT 1 FROM {}.t")["jobReference"]["jobId"]
    assert data.rest.call("GET", f"/jobs/{job}")["statistics"]["rowLevelSecurityStatistics"]
    [listed] = data.rest.call("GET", policies)["rowAccessPolicies"]
    assert listed["filterPredicate"] == 'v = "two"' and "grantees" not in listed
    [binding] = data.rest.call("POST", f"{policies}/p:getIamPolicy")["bindings"]
    assert binding["members"] == [ANN]
    with refused("rowAccessPolicies.list denied"):
        editor.call("GET", policies)
    with refused("full access"):
        ann.call("GET", f"{data.path}/tables/t/data")
    with refused("row access policies"):
        data.query("ALTER TABLE {}.t DROP COLUMN v")
    with refused("last row access policy"):
        data.rest.call("DELETE", f"{policies}/p")
    data.rest.call("DELETE", f"{policies}/p?force=true")
    assert len(data.query("SELECT id FROM {}.t")) == 2


def post_form(url, **form):
    try:
        with urllib.request.urlopen(url, urllib.parse.urlencode(form).encode()) as reply:
            return json.load(reply)
    except urllib.error.HTTPError as error:
        return json.load(error)


def exchange(account, scope="cloud-platform", subject=None):
    return post_form(
        account["token_url"], grant_type="urn:ietf:params:oauth:grant-type:token-exchange",
        requested_token_type="urn:ietf:params:oauth:token-type:access_token", scope=SCOPE + scope,
        audience=account["audience"], subject_token_type=account["subject_token_type"],
        subject_token=subject or Path(account["credential_source"]["file"]).read_text())


def can_read(data, token):
    try:
        return bool(RestClient(data.service.rest_endpoint, PROJECT, lambda: token).table(
            data.name, "t"))
    except RestError as error:
        assert error.status == 403
        return False


def test_a_subject_token_is_exchanged_until_it_is_rotated(data):
    account = data.service.credentials("external-account")
    old = Path(account["credential_source"]["file"]).read_text()
    data.service.rotate_subject_token()
    assert "stale" in exchange(account, subject=old)["error_description"]
    assert can_read(data, exchange(account)["access_token"])
    assert not can_read(data, exchange(account, "devstorage.read_only")["access_token"])


def test_only_an_impersonated_token_has_the_accounts_roles(data):
    account = data.service.credentials("external-account", impersonate=True)

    def impersonate(scope):
        return send("POST", account["service_account_impersonation_url"],
                    {"scope": [SCOPE + "bigquery"]},
                    {"Authorization": f"Bearer {exchange(account, scope)['access_token']}"})
    assert not can_read(data, exchange(account)["access_token"])
    assert can_read(data, impersonate("cloud-platform")["accessToken"])
    with refused("ACCESS_TOKEN_SCOPE_INSUFFICIENT"):
        impersonate("bigquery")
    data.service.configure(may_impersonate=False)
    with refused("iam.serviceAccounts.getAccessToken"):
        impersonate("cloud-platform")


def test_a_machines_scopes_limit_its_token(data):
    data.service.configure(metadata_scopes=SCOPE + "devstorage.read_only")
    token = send("GET", f"{data.service.rest_endpoint}/computeMetadata/v1/instance/"
                 "service-accounts/default/token", headers={"Metadata-Flavor": "Google"})
    assert not can_read(data, token["access_token"])


def test_a_refused_login_is_described(data):
    user = data.service.credentials("user") | {"refresh_token": "old"}
    assert post_form(f"{data.service.rest_endpoint}/token", grant_type="refresh_token", **user) == {
        "error": "invalid_grant", "error_description": "Token has been expired or revoked."}
