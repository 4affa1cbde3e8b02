"""`remove` drops what walferry made on the source, after asking, and leaves the data."""

import os
import pty
import subprocess
from pathlib import Path

import pytest

from tests.integration.helpers import assert_said, create_numbers
from tests.support.system import LOOPBACK, PATIENCE, free_port
from tests.support.walferry import clean_environment, program


def publications(source):
    return [name for name, in source.rows("SELECT pubname FROM pg_publication")]


def answer_at_a_terminal(ferry, answer):
    ours, theirs = pty.openpty()
    try:
        os.write(ours, answer)
        return subprocess.run([program(), "remove", "-c", ferry.write_config()], stdin=theirs,
                              capture_output=True, env=clean_environment(ferry.env),
                              timeout=PATIENCE).returncode
    finally:
        os.close(ours)
        os.close(theirs)


@pytest.mark.every_destination
def test_the_data_stays_and_a_later_run_starts_afresh(ferry, source):
    create_numbers(source)
    source.run("CREATE PUBLICATION theirs FOR TABLE t")
    ferry.once()
    [slot] = source.slots()
    assert_said(ferry.command("remove", "--yes"), "slot", slot)
    assert (source.slots(), publications(source)) == ([], ["theirs"])
    assert len(ferry.rows("t")) == 3
    assert_said(ferry.command("remove"), "nothing to remove")

    source.run("DELETE FROM t WHERE id = 1", "INSERT INTO t VALUES (4)")
    ferry.once()
    assert ferry.rows("t") == [(2, 0), (3, 0), (4, 0)]


@pytest.mark.every_destination
def test_a_run_after_a_removal_by_a_host_whose_clock_is_ahead(ferry, source):
    create_numbers(source)
    ferry.once()
    [library] = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
    removal = ferry.spawn("remove", "--yes", "-c", ferry.write_config(), env={
        "LD_PRELOAD": str(library), "FAKETIME": "+30m", "FAKETIME_DONT_FAKE_MONOTONIC": "1"})
    assert removal.wait() == 0
    ferry.once()
    source.run("INSERT INTO t VALUES (4)")
    assert "loading" not in ferry.once()
    assert len(ferry.rows("t")) == 4


def test_it_asks_first(ferry, source):
    create_numbers(source)
    ferry.once()
    assert_said(ferry.command("remove", status=2), "--yes")
    assert answer_at_a_terminal(ferry, b"\n") == 1
    assert source.slots()
    assert answer_at_a_terminal(ferry, b"y\n") == 0
    assert not source.slots()


def test_a_source_that_is_being_replicated_is_refused(ferry, source):
    create_numbers(source)
    ferry.follow()
    assert_said(ferry.command("remove", "--yes", status=1), "src", "stop")
    assert_said(ferry.command("remove", "src", "--progress-only", "--yes", status=1), "stop")
    source.run("INSERT INTO t VALUES (4)")
    ferry.wait_until_equal("t")


def test_a_slot_that_may_be_another_setups_takes_force(ferry, source):
    create_numbers(source)
    ferry.once()
    ferry.config["destination"]["state_database"] += "_other"
    assert_said(ferry.command("remove", "--yes", status=1), "no record", "--force")
    assert source.slots() and publications(source)
    ferry.command("remove", "--yes", "--force")
    assert not source.slots()


def test_progress_is_not_erased_from_under_a_slot(ferry, source):
    create_numbers(source)
    ferry.once()
    assert_said(ferry.command("remove", "src", "--progress-only", "--yes", status=1), "answers")
    wrong = source.server.url("postgres")
    assert_said(ferry.command("remove", "src", "--url", wrong, "--yes", status=1),
                "another database")
    ferry.once()


def test_the_users_own_publication_stays_even_under_walferrys_name(ferry, source):
    create_numbers(source)
    name = f"walferry_{ferry.name}_src"
    source.run(f"CREATE PUBLICATION {name} FOR TABLE t")
    ferry.configure(publication=name)
    ferry.once()
    ferry.command("remove", "--yes")
    assert (source.slots(), publications(source)) == ([], [name])


def test_one_source_that_has_left_the_configuration(ferry):
    jp, us = (ferry.add_source(name) for name in ["jp", "us"])
    create_numbers(jp)
    create_numbers(us)
    ferry.once()
    settings = ferry.config["sources"].pop("us")
    assert_said(ferry.command("remove", "us", "--yes", status=2), "no source")
    ferry.command("remove", "us", "--yes", "--url", us.url)
    assert jp.slots() and not us.slots()
    ferry.config["sources"]["us"] = settings
    ferry.once()


def test_either_side_may_be_gone(ferry, source):
    create_numbers(source)
    ferry.once()
    url = ferry.config["destination"]["url"]
    ferry.config["destination"]["url"] = f"http://{LOOPBACK}:{free_port()}"
    assert_said(ferry.command("remove", "--yes"), "progress stays")
    assert (source.slots(), publications(source)) == ([], [])

    ferry.config["destination"]["url"] = url
    ferry.configure(url=source.server.url(source.name, port=free_port()))
    assert_said(ferry.command("remove", "--yes", status=1), "cannot reach")
    ferry.command("remove", "src", "--progress-only", "--yes")
    ferry.configure(url=source.url)
    ferry.once()
