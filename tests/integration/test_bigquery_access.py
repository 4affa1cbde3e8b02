"""Who can read what on BigQuery, also after a table or a column has taken another's place."""

import pytest

from tests.bigquery.client import TESTER, WALFERRY
from tests.bigquery.helpers import ON_STAND_IN, ROWS, wait_for_count
from tests.bigquery.rest_client import RestError
from tests.integration.backing import (backing_tables, described, field_names, make_dataset,
                                       path_of)
from tests.integration.helpers import assert_said, create_numbers
from tests.support.destination import TableName
from tests.support.system import wait_for

pytestmark = ON_STAND_IN
ANN, BOB = "user:ann@example.com", "user:bob@example.com"
VIEWER, EDITOR, OWNER = (f"roles/bigquery.data{name}" for name in ("Viewer", "Editor", "Owner"))
JOB_USER = "roles/bigquery.jobUser"
KEY = {"kmsKeyName": "projects/p/locations/us/keyRings/r/cryptoKeys/k"}
RETYPE = "ALTER TABLE t ALTER pay TYPE text"


def create_staff(source, rows=2):
    source.run("CREATE TABLE t (id int PRIMARY KEY, region text, pay int)",
               f"INSERT INTO t SELECT g, CASE g WHEN 1 THEN 'eu' ELSE 'us' END, 10 * g "
               f"FROM generate_series(1, {rows}) g")


def mask(destination, table, column="pay", readers=(TESTER, WALFERRY)):
    """Ann sees NULL there."""
    tag = destination.stand_in.policy_tag(column, readers=readers, masked=[ANN])
    fields = [field | {"policyTags": {"names": [tag]}} if field["name"] == column else field
              for field in destination.rest.table(*table)["schema"]["fields"]]
    destination.rest.call("PATCH", path_of(table), {"schema": {"fields": fields}})


def add_policy(destination, table, name, members, condition):
    destination.rest.query(f"CREATE ROW ACCESS POLICY {name} ON {destination.quote(table)} "
                           f"GRANT TO ({', '.join(map(repr, members))}) FILTER USING ({condition})")


def restrict(destination, table, condition="region = 'eu'"):
    add_policy(destination, table, "everything", [TESTER, WALFERRY], "TRUE")
    add_policy(destination, table, "regional", [ANN], condition)


def ann_reads(stand_in, view, columns="id, pay"):
    stand_in.grant(ANN, VIEWER, view.database)
    return sorted(stand_in.as_member(ANN).query(f"SELECT {columns} FROM {view}"))


@pytest.fixture
def staff(ferry, source, destination):
    """The table behind the view `t`, once that is loaded."""
    create_staff(source)
    ferry.once()
    return destination.table_behind(ferry.table("t"))


def test_a_new_table_has_the_rules_of_the_old(ferry, source, stand_in, destination):
    create_staff(source)
    make_dataset(stand_in, source.name, defaultEncryptionConfiguration={
        "kmsKeyName": KEY["kmsKeyName"] + "-usual"})
    stand_in.grant(WALFERRY, OWNER, source.name)
    ferry.once()
    staff = destination.table_behind(ferry.table("t"))
    mask(destination, staff)
    restrict(destination, staff)
    stand_in.grant(BOB, VIEWER, *staff)
    properties = {"labels": {"team": "hr"}, "resourceTags": {"p/level": "secret"},
                  "encryptionConfiguration": KEY}
    stand_in.rest.call("PATCH", path_of(staff), properties)
    source.run(RETYPE, "ALTER TABLE t RENAME pay TO wage", "ALTER TABLE t RENAME region TO area")
    ferry.once()
    ferry.wait_until_equal("t", timeout=0)
    new = destination.table_behind(ferry.table("t"))
    assert new != staff
    assert ann_reads(stand_in, ferry.table("t"), "id, wage") == [(1, None)]
    assert properties.items() <= stand_in.rest.table(*new).items()
    assert stand_in.as_member(BOB).query(f"SELECT id FROM {new}") == []


def test_rules_that_come_during_a_reload_hold_after_it(ferry, source, stand_in, destination, staff):
    ferry.start()
    stand_in.inject("append", "hold", match=ROWS)
    source.run(RETYPE)
    wait_for_count(stand_in, "faults")
    mask(destination, staff)
    restrict(destination, staff)
    stand_in.clear_faults()
    ferry.wait_until_equal("t")
    assert ann_reads(stand_in, ferry.table("t")) == [(1, None)]


@pytest.mark.parametrize("how", ["truncate", "lost view", "rename", "swap", "history"])
def test_other_new_tables_have_them_too(ferry, source, stand_in, destination, how):
    create_staff(source, 5_100 if how == "truncate" else 2)
    ferry.configure(on_gap="reload")
    ferry.once()
    view = shown = ferry.table("t")
    old = destination.table_behind(view)
    mask(destination, old)
    restrict(destination, old)
    if how == "truncate":
        source.run("TRUNCATE t; INSERT INTO t VALUES (1, 'eu', 10), (2, 'us', 20)")
        ferry.once()
        assert destination.table_behind(view) != old
        assert ann_reads(stand_in, view) == [(1, None)]
        # The table that the rows have moved to is found even with no view, and under another name.
        source.run("ALTER TABLE t RENAME TO u")
        ferry.once()
        shown = ferry.table("u")
        stand_in.rest.call("DELETE", path_of(shown))
    elif how == "rename":
        source.run(f"{RETYPE}; ALTER TABLE t RENAME TO u")
        shown = ferry.table("u")
    elif how == "swap":
        source.run("ALTER TABLE t RENAME TO u; CREATE TABLE t (LIKE u INCLUDING ALL)")
        shown = ferry.table("u")
    elif how == "lost view":
        stand_in.rest.call("DELETE", path_of(view))
    else:
        ferry.configure_table("t", history="forever")
        shown = ferry.table("t_versions")
    ferry.once()
    assert destination.table_behind(shown) != old
    assert ann_reads(stand_in, shown) == [(1, None)]


def share(destination, table):
    destination.stand_in.grant(BOB, VIEWER, *table)


@pytest.mark.parametrize("rule, words", [(mask, "setCategory"), (restrict, "row access policies"),
                                         (share, "grants")])
def test_rules_that_cannot_be_carried_over_stop_a_swap(ferry, source, stand_in, destination, rule,
                                                       words):
    create_staff(source)
    make_dataset(stand_in, source.name)
    assert_said(ferry.once(), "beside their views", OWNER)
    view = ferry.table("t")
    old = destination.table_behind(view)
    rule(destination, old)
    source.run(RETYPE)
    process = ferry.start()
    process.wait_for_log(f"{words}.*{OWNER}|{OWNER}.*{words}")
    assert destination.table_behind(view) == old
    stand_in.grant(WALFERRY, OWNER, source.name)
    ferry.wait_until_equal("t")
    if rule is share:
        assert stand_in.as_member(BOB).query(f"SELECT id FROM {destination.table_behind(view)}")
    else:
        assert (2, "20") not in ann_reads(stand_in, view)


@pytest.mark.parametrize("change", ["DROP region", "DROP region, ALTER pay TYPE text"])
def test_a_column_that_a_policy_needs_is_not_emptied(ferry, source, stand_in, destination, staff,
                                                     change):
    restrict(destination, staff, "region IS NULL OR region = 'eu'")
    source.run(f"ALTER TABLE t {change}", "INSERT INTO t VALUES (3)")
    ferry.start().wait_for_log("row access policy regional")
    assert ann_reads(stand_in, ferry.table("t"), "id") == [(1,)]
    stand_in.rest.query(f"DROP ROW ACCESS POLICY regional ON {destination.quote(staff)}")
    ferry.wait_until_equal("t")
    table = destination.table_behind(ferry.table("t"))
    wait_for(lambda: "'eu'" not in str(destination.read(table)), "the values to go")


def test_a_new_field_has_the_tag_of_the_old(ferry, source, stand_in, destination):
    create_staff(source)
    unified, versions = TableName(f"{ferry.name}_all", "t"), ferry.table("t_versions")
    ferry.config["unified"] = {str(unified): {"table": "t"}}
    ferry.configure_table("t", history="forever")
    ferry.once()
    tables = [destination.table_behind(view) for view in (unified, versions)]
    for table in tables:
        mask(destination, table)
    source.run("ALTER TABLE t ALTER pay TYPE numeric", "UPDATE t SET pay = 'NaN' WHERE id = 2")
    ferry.once()
    assert [destination.table_behind(view) for view in (unified, versions)] == tables
    for view in (unified, versions):
        assert (10,) in stand_in.rest.query(f"SELECT pay FROM {view}")
        assert set(ann_reads(stand_in, view, "pay, TO_JSON_STRING(_exact)")) <= {
            (None, None), (None, "null")}


def test_a_stash_has_the_tags_of_its_table(ferry, source, stand_in, destination):
    create_staff(source)
    unified = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(unified): {"table": "t", "keep_source_tables": False}}
    ferry.configure_table("t", delete="ignore")
    ferry.once()
    mask(destination, destination.table_behind(unified))
    restrict(destination, destination.table_behind(unified), "record_source = 'other'")
    stand_in.inject("append", "hold", match="_kept")
    source.run(RETYPE)
    ferry.start()
    wait_for_count(stand_in, "faults")
    state = ferry.config["destination"]["state_database"]
    [stash] = [table for table in backing_tables(destination, state) if "_kept" in table.table]
    assert [field["name"] for field in stand_in.rest.table(*stash)["schema"]["fields"]
            if "policyTags" in field] == ["pay"]
    assert len(stand_in.rest.call("GET", f"{path_of(stash)}/rowAccessPolicies")
               ["rowAccessPolicies"]) == 1
    stand_in.clear_faults()
    ferry.wait_until_unified(unified, {"src": "TABLE t"})


def test_a_renamed_view_keeps_its_grants_and_its_access(ferry, source, stand_in, staff):
    stand_in.grant(ANN, VIEWER, *ferry.table("t"))
    stand_in.rest.call("PATCH", path_of(ferry.table("t")), {"labels": {"team": "hr"}})
    source.run("ALTER TABLE t RENAME TO u")
    moved = TableName(f"{ferry.name}_mart", "u")
    ferry.configure_table("u", database=moved.database)
    assert "loading" not in ferry.once()
    assert stand_in.as_member(ANN).query(f"SELECT COUNT(*) FROM {moved}") == [(2,)]
    assert stand_in.rest.table(*moved)["labels"] == {"team": "hr"}


def test_rows_that_walferry_cannot_see_stay_hidden(ferry, source, stand_in, destination, staff):
    add_policy(destination, staff, "readers", [TESTER], "TRUE")
    source.run("TRUNCATE t")
    ferry.start().wait_for_log(r"FILTER USING \(TRUE\).*trying again")
    assert ferry.rows("t") == []
    add_policy(destination, staff, "copier", [WALFERRY], "TRUE")
    wait_for(lambda: destination.count(staff) == 0, "the rows to go")


def test_masked_values_are_not_taken_for_kept_rows(ferry, source, stand_in, destination):
    create_staff(source)
    ferry.configure_table("t", delete="ignore")
    ferry.once()
    mask(destination, destination.table_behind(ferry.table("t")))
    stand_in.policy_tag("pay", readers=[TESTER], masked=[WALFERRY])
    source.run("DELETE FROM t WHERE id = 2", RETYPE)
    ferry.start().wait_for_log("categoryFineGrainedReader")
    stand_in.policy_tag("pay", readers=[TESTER, WALFERRY])
    wait_for(lambda: ferry.rows("t") == [(1, "eu", "10"), (2, "us", "20")], "the kept row")


def test_readers_get_the_views_and_not_the_tables(ferry, source, stand_in, destination):
    create_staff(source)
    make_dataset(stand_in, source.name, defaultEncryptionConfiguration=KEY)
    stand_in.grant(WALFERRY, OWNER, source.name)
    stand_in.grant(BOB, EDITOR, source.name)
    assert_said(ferry.once(), "authorized dataset", "bob@example.com")
    view = ferry.table("t")
    table = destination.table_behind(view)
    assert ann_reads(stand_in, view) == [(1, 10), (2, 20)]
    with pytest.raises(RestError, match="403"):
        stand_in.as_member(ANN).query(f"SELECT id FROM {table}")
    assert described(destination, view)["encryptionConfiguration"] == KEY
    assert "projectReaders" not in str(stand_in.rest.call("GET", f"/datasets/{table.database}"))


def test_an_authorized_view_that_cannot_be_changed_names_the_need(ferry, source, stand_in):
    create_numbers(source)
    make_dataset(stand_in, source.name)
    ferry.once()
    stand_in.authorize(source.name, source.name, "t")
    source.run("ALTER TABLE t ADD w int")
    ferry.start().wait_for_log(f"walferry needs {OWNER} .*bigquery.datasets.update")
    stand_in.grant(WALFERRY, OWNER, source.name)
    ferry.wait_until_equal("t")


def test_a_column_that_goes_is_dropped_when_no_source_has_it(ferry, destination):
    unified = TableName(f"{ferry.name}_all", "t")
    for name in ("jp", "us"):
        create_staff(ferry.add_source(name))
    ferry.config["unified"] = {str(unified): {"table": "t"}}
    ferry.configure_table("t", "jp", history="forever")
    ferry.once()
    ferry.sources["jp"].run("ALTER TABLE t DROP pay")
    ferry.once()
    for view in (ferry.table("t", "jp"), ferry.table("t_versions", "jp")):
        assert field_names(destination, view) == ["id", "region"]
    assert "pay" in field_names(destination, unified)
    ferry.configure_table("t", "us", exclude_columns=["pay"])
    ferry.once()
    assert field_names(destination, unified) == ["record_source", "id", "region"]
    ferry.sources["jp"].run("ALTER TABLE t ADD pay int DEFAULT 5")
    ferry.once()
    ferry.wait_until_equal("t", source="jp", timeout=0)


def test_datasets_are_made_with_no_role_on_the_project(ferry, source, stand_in):
    stand_in.set_roles(WALFERRY, JOB_USER, "bigquery.datasets.create")
    create_numbers(source)
    ferry.configure_table("t", history="forever")
    ferry.command("check")
    assert not ferry.created_anything()
    ferry.once()
    ferry.wait_until_equal("t", timeout=0)


@pytest.mark.parametrize("closed", ["state", "table"])
def test_a_dataset_that_is_closed_does_not_pass_for_missing(ferry, source, stand_in, closed):
    create_numbers(source)
    ferry.configure(on_gap="reload")
    names = {"state": ferry.config["destination"]["state_database"], "table": source.name}
    for name in names.values():
        make_dataset(stand_in, name)
    ferry.once()
    stand_in.set_roles(WALFERRY, JOB_USER, "bigquery.datasets.create")
    stand_in.grant(WALFERRY, EDITOR, *[name for key, name in names.items() if key != closed])
    source.run("INSERT INTO t VALUES (4)")
    process = ferry.start()
    wait_for(lambda: OWNER in process.log, "the role to be named")
    ferry.kill()
    stand_in.grant(WALFERRY, EDITOR, names[closed])
    assert "loading" not in ferry.once()
    ferry.wait_until_equal("t", timeout=0)
