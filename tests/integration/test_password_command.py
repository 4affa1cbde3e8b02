"""A password that expires, as a token of Amazon RDS does, comes from a command."""

from pathlib import Path

import pytest

from tests.integration.helpers import assert_said, create_numbers
from tests.support.postgres import OWNER, PASSWORD
from tests.support.system import wait_for

# With what a URL or a password file would need escaped.
TOKEN = "db:5432/?Action=connect&X-Amz-Signature={}%2F\\ $x"


def test_every_connection_gets_the_present_token(ferry, new_postgres, folder):
    server = new_postgres()
    source = ferry.add_source("src", server=server)
    create_numbers(source)
    server.create_role("iam", f"REPLICATION IN ROLE {OWNER}")

    def issue(signature):
        server.admin(f"ALTER ROLE iam PASSWORD '{TOKEN.format(signature)}'")
        (folder / "token").write_text(TOKEN.format(signature) + "\n")

    issue("first")
    ferry.config["log_level"] = "debug"
    ferry.configure(url=server.url(source.name, user="iam", password="outdated"),
                    password_command=f"cat {folder}/token; cat {folder}/token >&2")
    ferry.command("check")
    ferry.follow()
    issue("second")
    server.admin("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'iam'")
    source.run("UPDATE t SET v = 1")
    ferry.wait_until_equal("t")
    wait_for(lambda: ferry.status()["slot"], "the slot to be watched")
    ferry.command("verify")
    ferry.stop()
    ferry.command("remove", "--yes")
    assert not source.slots()
    assert not any("Signature" in process.whole_log for process in ferry.processes)


@pytest.mark.parametrize("command, words", [
    (f"echo {PASSWORD}; echo {PASSWORD} >&2; exit 3", ["status 3", "by hand"]),
    (f"./no-such-program {PASSWORD}", ["status 127", "missing"]),
    ("true", ["printed nothing"]),
    (f"echo {PASSWORD}; echo more", ["more than one line"]),
    (f"yes {PASSWORD}", ["more than 1 MiB"]),
    (f"echo not-{PASSWORD}", ["authentication failed"]),
], ids=["fails", "missing", "silent", "chatty", "endless", "wrong"])
def test_a_bad_command_is_named_and_not_quoted(ferry, source, command, words):
    ferry.configure(password_command=command)
    output = ferry.command("check", status=1)
    assert_said(output, "src", "password_command", *words)
    assert PASSWORD not in output


def test_a_command_that_hangs_is_killed_with_its_children(ferry, source, folder):
    ferry.config["stream"]["timeout"] = "1s"
    ferry.configure(password_command=f"sleep 300 & echo $! > {folder}/pid; wait")
    assert_said(ferry.command("check", status=1), "password_command", "did not end within 1 s")

    def has_ended():
        try:
            return "Z (zombie)" in Path("/proc", (folder / "pid").read_text().strip(),
                                        "status").read_text()
        except (FileNotFoundError, ProcessLookupError):
            return True

    wait_for(has_ended, "its child to end")
