"""`status`, `pause`, `resume` and `resync` while no walferry is running."""

import json

import pytest

from tests.integration.helpers import assert_said, create_numbers
from tests.support.system import LOOPBACK, free_port, wait_for


def status(ferry):
    return json.loads(ferry.command("status", "--json"))


def shape(value):
    if isinstance(value, dict):
        return {key: shape(item) for key, item in value.items() if key != "recent_batches"}
    return [shape(item) for item in value] if isinstance(value, list) else None


@pytest.mark.every_destination
def test_status_has_the_same_shape_and_shows_the_wal_growing(ferry, source):
    create_numbers(source)
    ferry.follow()
    source.run("INSERT INTO t VALUES (4)")
    ferry.sync()
    wait_for(lambda: ferry.status()["slot"], "the slot to be watched")
    online = status(ferry)
    ferry.stop()
    source.run("INSERT INTO t SELECT generate_series(10, 20000)")
    offline = status(ferry)
    assert shape(offline) == shape(online)
    assert online["running"] and not offline["running"]
    [shown] = offline["sources"]
    assert (shown["state"], shown["error"], shown["tables"][0]["state"]) == (
        "stopped", None, "loaded")
    assert shown["slot"]["retained_bytes"] >= shown["slot"]["bytes_behind"] > 1_000_000
    assert shown["lag_seconds"] > 0
    text = ferry.command("status")
    assert_said(text.splitlines()[0], "LAG", "WAL RETAINED")
    assert_said(text, "not running")


def test_status_shows_each_side_when_the_other_is_down(ferry, source):
    create_numbers(source)
    ferry.once()
    ferry.configure(url=source.server.url(source.name, port=free_port()))
    [shown] = status(ferry)["sources"]
    assert "cannot reach" in shown["error"]
    assert (shown["slot"], shown["tables"][0]["table"]) == (None, "t")

    ferry.configure(url=source.url)
    ferry.config["destination"]["url"] = f"http://{LOOPBACK}:{free_port()}"
    report = status(ferry)
    assert report["destination"]["error"]
    assert report["sources"][0]["slot"]["exists"]
    assert report["sources"][0]["error"] is None


def test_a_pause_holds_for_the_next_run(ferry, source):
    create_numbers(source)
    ferry.once()
    ferry.command("pause")
    source.run("INSERT INTO t VALUES (4)")
    assert status(ferry)["sources"][0]["state"] == "paused"
    assert_said(ferry.once(status=1), "paused")
    assert len(ferry.rows("t")) == 3
    ferry.command("resume", "src")
    ferry.once()
    assert len(ferry.rows("t")) == 4


def test_the_next_run_reloads_the_named_table_once(ferry, source):
    create_numbers(source)
    create_numbers(source, "other")
    ferry.once()
    assert_said(ferry.command("resync", "typo", status=2), "matches no table")
    ferry.command("resync", "t")
    assert {table["table"]: table["state"] for table in status(ferry)["sources"][0]["tables"]} == {
        "t": "waiting", "other": "loaded"}
    output = ferry.once()
    assert_said(output, "public.t", "reloading")
    assert "public.other" not in output
    assert "reloading" not in ferry.once()


@pytest.mark.parametrize("lost", ["slot", "record"])
def test_resync_all_mends_a_gap_in_the_flag_form(ferry, source, lost):
    def command(*arguments, status=0):
        process = ferry.spawn(*arguments, "--source", source.url, "--name", ferry.name,
                              "--destination", ferry.destination.url, "--listen", "off")
        assert process.wait() == status, process.log
        return process.log

    create_numbers(source)
    command("run", "--once")
    if lost == "slot":
        source.drop_slots()
    else:
        ferry.destination.drop_database("walferry")
    source.run("DELETE FROM t WHERE id = 1")
    assert_said(command("run", "--once", status=1), "resync --all")
    assert_said(command("status"), "changes may be missing", "resync --all")
    command("resync", "--all")
    command("run", "--once")
    assert ferry.rows("t") == [(2, 0), (3, 0)]


def test_a_running_process_is_never_bypassed(ferry, source):
    create_numbers(source)
    ferry.config["listen"] = "off"
    ferry.follow()
    assert_said(ferry.command("pause", status=1), "src", "is replicating", "--listen")
    assert status(ferry)["sources"][0]["state"] == "running"
    ferry.stop()
    ferry.once()
