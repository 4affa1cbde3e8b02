"""Whatever the role can select is copied."""

import pytest

from tests.integration.helpers import BIG, assert_refused, assert_said


@pytest.fixture
def role(ferry, source):
    """walferry's role, which owns nothing and has been granted nothing on the table t."""
    name = f"{ferry.name}_reader"
    source.server.create_role(name)
    source.run("CREATE PUBLICATION given WITH (publish_via_partition_root = true)")
    ferry.configure(url=source.server.url(source.name, user=name), publication="given")
    return name


def create_table(source, partitioned=False):
    source.run("CREATE TABLE t (id int PRIMARY KEY, v int, body text, secret text)"
               + (" PARTITION BY HASH (id)" if partitioned else ""))
    for part in range(2 * partitioned):
        source.run(f"CREATE TABLE p{part} PARTITION OF t "
                   f"FOR VALUES WITH (MODULUS 2, REMAINDER {part})")
    source.run("INSERT INTO t SELECT g, 0, 'short', 'private' FROM generate_series(1, 900) g",
               f"UPDATE t SET body = {BIG} WHERE id = 1", "ANALYZE t",
               "ALTER PUBLICATION given ADD TABLE t")


def assert_copied(ferry, source, query="TABLE t"):
    ferry.config["load"]["rows_per_range"] = 200
    process = ferry.follow()
    ferry.wait_until_equal("t", query, timeout=0)
    source.run("UPDATE t SET v = 1 WHERE id < 5", "DELETE FROM t WHERE id = 9")
    ferry.wait_until_equal("t", query)
    assert_said(ferry.command("verify"), "899 rows, equal")
    return process


@pytest.mark.every_destination
@pytest.mark.parametrize("partitioned", [False, True], ids=["plain", "partitioned"])
def test_a_policy_that_shows_every_row_is_enough(ferry, source, role, partitioned):
    create_table(source, partitioned)
    source.run(f"GRANT SELECT ON t TO {role}", "ALTER TABLE t ENABLE ROW LEVEL SECURITY",
               "CREATE POLICY own ON t USING (id = 1)",
               f"CREATE POLICY every ON t FOR SELECT TO {role} USING (true)")
    assert_copied(ferry, source)


@pytest.mark.parametrize("policies", [
    "CREATE POLICY a ON t USING (true); CREATE POLICY b ON t AS RESTRICTIVE USING (id = 1)",
    "CREATE POLICY a ON t FOR UPDATE USING (true)", "CREATE POLICY a ON t USING (false)",
    "CREATE POLICY a ON t TO CURRENT_USER USING (true)"])
def test_policies_that_hide_rows_are_refused(ferry, source, role, policies):
    create_table(source)
    source.run(f"GRANT SELECT ON t TO {role}", "ALTER TABLE t ENABLE ROW LEVEL SECURITY", policies)
    assert_refused(ferry, "public.t", "row-level security", "USING (true)")


def test_a_policy_that_is_narrowed_loses_no_row(ferry, source, role):
    create_table(source)
    source.run(f"GRANT SELECT ON t TO {role}", "ALTER TABLE t ENABLE ROW LEVEL SECURITY",
               "CREATE POLICY every ON t USING (true)")
    process = ferry.follow()
    source.run("ALTER POLICY every ON t USING (id > 1); UPDATE t SET v = 1 WHERE id = 1")
    process.wait_for_log("row-level security")
    source.run("ALTER POLICY every ON t USING (true)")
    ferry.wait_until_equal("t")


@pytest.mark.parametrize("partitioned", [False, True], ids=["plain", "partitioned"])
@pytest.mark.parametrize("extra", ["", ", ctid, tableoid"], ids=["by hash", "by page"])
def test_grants_on_some_columns_are_enough(ferry, source, role, partitioned, extra):
    create_table(source, partitioned)
    source.run(f"GRANT SELECT (id, v, body{extra}) ON t TO {role}")
    process = assert_copied(ferry, source, "SELECT id, v, body FROM t")
    assert_said(process.log, "public.t", "secret", "may not select")
    source.run(f"GRANT SELECT ON t TO {role}")
    ferry.wait_until_equal("t")


def test_a_column_that_is_not_granted_is_not_streamed_either(ferry, source, role):
    create_table(source)
    source.run(f"GRANT SELECT (id, v) ON t TO {role}")
    ferry.configure(mode="stream_only")
    ferry.follow()
    source.run("INSERT INTO t VALUES (1000, 1, 'private', 'private')")
    ferry.wait_until_equal("t", "SELECT id, v FROM t WHERE id = 1000")
