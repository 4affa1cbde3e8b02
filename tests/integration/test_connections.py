"""Roles, passwords and TLS, on both sides."""

import re
import subprocess

import pytest

from tests.integration.helpers import assert_refused, assert_said, create_numbers
from tests.support.certificates import make_certificate
from tests.support.clickhouse import users_xml
from tests.support.ferry import Ferry
from tests.support.postgres import OWNER, PASSWORD
from tests.support.system import LOOPBACK, free_port
from tests.support.tunnel import start_tunnel


def assert_replicates(ferry, source):
    ferry.once()
    source.run("UPDATE t SET v = 5 WHERE id = 1")
    ferry.once()
    assert ferry.rows("t") == [(1, 5), (2, 0), (3, 0)]


def use_reader(ferry, source, options="REPLICATION"):
    """Makes walferry connect as a role that may read the tables and owns nothing."""
    role = f"{ferry.name}_reader"
    source.server.create_role(role, options)
    source.run(f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}")
    ferry.configure(url=source.server.url(source.name, user=role))
    return role


def test_a_role_that_only_reads_can_use_a_given_publication(ferry, source):
    create_numbers(source)
    create_numbers(source, "unpublished")
    source.run("CREATE PUBLICATION given FOR TABLE t")
    use_reader(ferry, source)
    ferry.configure(publication="given")
    assert_replicates(ferry, source)
    assert source.rows("SELECT pubname FROM pg_publication") == [("given",)]
    assert ferry.destination.tables(source.name) == {"t", "t_current"}


def test_a_role_that_cannot_publish_is_told_the_sql_for_the_owner(ferry, source):
    create_numbers(source)
    role = use_reader(ferry, source)
    source.admin(f"GRANT CREATE ON DATABASE {source.name} TO {role}")
    output = assert_refused(ferry, "does not own", "CREATE PUBLICATION")
    source.run(re.search("CREATE PUBLICATION.*;", output)[0])
    assert_replicates(ferry, source)

    process = ferry.start()
    process.wait_for_log("streaming from")
    source.run("CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (1); "
               f"GRANT SELECT ON later TO {role}")
    source.run(process.wait_for_log("ALTER PUBLICATION .*?\"later\"")[0])
    ferry.wait_until_equal("later")


def test_a_role_that_cannot_replicate_is_told_so(ferry, source):
    create_numbers(source)
    source.run("CREATE PUBLICATION given FOR TABLE t")
    use_reader(ferry, source, "NOREPLICATION")
    ferry.configure(publication="given")
    assert_refused(ferry, "ALTER ROLE", "REPLICATION")


HOSTILE = {
    "statement_timeout": "1ms", "idle_session_timeout": "1ms", "lock_timeout": "1ms",
    "idle_in_transaction_session_timeout": "1ms", "wal_sender_timeout": "1ms",
    "default_transaction_read_only": "on", "exit_on_error": "on",
}


@pytest.mark.parametrize("settings", [
    pytest.param(HOSTILE, id="timeouts"),
    *(pytest.param({"transaction_timeout": time}, id=time, marks=pytest.mark.postgres_at_least(17))
      for time in ["1ms", "100ms"]),
])
def test_the_roles_own_settings_end_no_connection(ferry, source, source_proxy, settings):
    create_numbers(source)
    role = f"{ferry.name}_hasty"
    source.server.create_role(role, f"REPLICATION IN ROLE {OWNER}")
    source.admin(*(f"ALTER ROLE {role} SET {name} = '{value}'" for name, value in settings.items()))
    ferry.configure(url=source.server.url(source.name, user=role, port=source_proxy.port))
    ferry.follow()
    source.run("INSERT INTO t SELECT generate_series(4, 60000)")
    ferry.wait_until_equal("t")
    assert_said(ferry.command("verify"), "1 equal")
    assert not any(re.search("src: .*timeout", process.log) for process in ferry.processes)


def test_a_role_with_few_connections_shares_them(ferry, source):
    create_numbers(source, rows=20000)
    role = f"{ferry.name}_limited"
    source.server.create_role(role, f"REPLICATION CONNECTION LIMIT 4 IN ROLE {OWNER}")
    ferry.configure(url=source.server.url(source.name, user=role))
    ferry.config["load"].update(threads=12, rows_per_range=500)
    assert "too many connections" not in ferry.once()
    assert_said(ferry.command("verify"), "1 equal")


def test_a_refusal_in_another_language_is_understood(ferry, new_postgres, folder):
    folder.chmod(0o755)
    subprocess.run(["localedef", "-i", "de_DE", "-f", "UTF-8", folder / "de_DE.UTF-8"], check=True)
    server = new_postgres({"lc_messages": "de_DE.UTF-8"}, env={"LOCPATH": str(folder)})
    server.create_role("reader", "")
    source = ferry.add_source("src", server=server)
    create_numbers(source)
    source.run("CREATE PUBLICATION given FOR TABLE t")
    ferry.configure(publication="given", url=server.url(source.name, password="wrong"))
    assert_refused(ferry, "check the user and password")
    ferry.configure(url=server.url("absent"))
    assert_refused(ferry, "check the database")
    ferry.configure(url=server.url(source.name, user="reader"))
    assert_refused(ferry, "ALTER ROLE", "REPLICATION")


def test_pg_variables_fill_in_the_address(ferry, source):
    create_numbers(source)
    ferry.configure(url=f"dbname={source.name}")
    ferry.env |= {"PGHOST": LOOPBACK, "PGPORT": str(source.server.port), "PGUSER": OWNER,
                  "PGPASSWORD": PASSWORD}
    assert_replicates(ferry, source)


def test_the_password_can_come_from_a_pgpass_file(ferry, source, folder):
    create_numbers(source)
    passwords = folder / "pgpass"
    passwords.write_text(f"{LOOPBACK}:{source.server.port}:{source.name}:{OWNER}:{PASSWORD}\n")
    passwords.chmod(0o600)
    ferry.env["PGPASSFILE"] = str(passwords)
    ferry.configure(url=source.server.url(source.name, password=""))
    assert_replicates(ferry, source)


def test_a_pgpass_file_is_read_again_for_each_connection(ferry, source, folder):
    create_numbers(source)
    role = f"{ferry.name}_token"
    source.server.create_role(role, f"REPLICATION IN ROLE {OWNER}")
    passwords = folder / "pgpass"
    passwords.touch(0o600)
    passwords.write_text(f"*:*:*:{role}:{PASSWORD}\n")
    ferry.env["PGPASSFILE"] = str(passwords)
    ferry.configure(url=source.server.url(source.name, user=role, password=""))
    ferry.follow()
    passwords.write_text(f"*:*:*:{role}:next\\:token\n")
    source.admin(f"ALTER ROLE {role} PASSWORD 'next:token'",
                 f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{role}'")
    source.run("UPDATE t SET v = 1")
    ferry.wait_until_equal("t")


def test_the_password_can_come_from_a_variable_in_the_file(ferry, source):
    create_numbers(source)
    ferry.env["SHOP_PASSWORD"] = PASSWORD
    ferry.configure(url=source.server.url(source.name, password="${SHOP_PASSWORD}"))
    assert_replicates(ferry, source)


@pytest.mark.parametrize("compress", [None, False, True])
@pytest.mark.listeners
def test_inserts_on_loopback_are_compressed_only_if_asked(ferry, source, clickhouse_proxy,
                                                          compress):
    source.run("CREATE TABLE t (id int PRIMARY KEY, pad text)",
               "INSERT INTO t VALUES (1, repeat('ab', 500))")
    if compress is not None:
        ferry.config["destination"]["compress"] = compress
    plain = clickhouse_proxy.count("ab" * 500)
    ferry.once()
    ferry.wait_until_equal("t", timeout=0)
    assert plain.seen == (0 if compress else 1)


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.listeners
def test_clickhouse_over_https_with_a_password(postgres, new_clickhouse, folder, cleanup, compress):
    clickhouse = new_clickhouse(users_xml({"loader": "ch/s3cret@"}))
    certificate, port = make_certificate(folder), free_port()
    cleanup.callback(start_tunnel(certificate, port, clickhouse.http_port, folder).kill)
    ferry = Ferry(postgres, clickhouse, folder)
    cleanup.callback(ferry.close)
    source = ferry.add_source("src")
    create_numbers(source)

    settings = ferry.config["destination"]
    settings |= {"url": f"https://loader:ch%2Fs3cret%40@{LOOPBACK}:{port}", "compress": compress}
    assert_refused(ferry, "certificate")
    settings["ca_file"] = certificate.file
    assert_replicates(ferry, source)
    settings["url"] = settings["url"].replace("%40", "")
    assert "password" in ferry.once(status=2)
    assert not any("s3cret" in process.log for process in ferry.processes)
