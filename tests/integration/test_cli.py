"""The command line: help, finding the configuration, signals, and orders to a running walferry."""

import json
import os
import pty
import re
import signal
import socket
import subprocess
from contextlib import suppress

import pytest

from tests.integration.helpers import create_numbers
from tests.integration.watching import metric, printed, request, source_status, wait_for_state
from tests.support.postgres import PASSWORD
from tests.support.system import LOOPBACK, ROOT, wait_for
from tests.support.walferry import Walferry, clean_environment, program


def test_every_command_has_help_with_examples(folder):
    def help_of(*command):
        return printed(Walferry(*command, "--help", log_file=folder / "log"))

    commands = re.findall(r"^  ([a-z-]+)  ", help_of().split("Commands:")[1], re.M)
    assert {"run", "status", "pause", "resume", "resync", "local-clickhouse"} <= set(commands)
    for command in commands:
        assert f"walferry {command}" in help_of(command).split("Examples:")[1]


def test_every_command_takes_the_same_connection_flags(folder):
    listing = printed(Walferry("--help", log_file=folder / "log")).split("Commands:")[1]
    commands = re.findall(r"^  ([a-z-]+)  ", listing, re.M)
    assert {"init", "check", "wait", "erase", "remove", "local-clickhouse"} <= set(commands)
    flags = ["--config", "--source", "--destination", "--tables", "--exclude-tables",
             "--publication", "--name", "--data", "--listen", "--log-format"]
    required = {"erase": ["t", "--key", "id=1"]}
    for command in commands:
        # The level is the first thing to be read, once the whole line has been understood.
        process = Walferry(command, *required.get(command, []), *(f"{flag}=x" for flag in flags),
                           "--log-level=loud", log_file=folder / "log")
        assert process.wait() == 2, command
        assert re.search("--log-level.*loud", process.log), (command, process.log)


@pytest.mark.parametrize("arguments, words", [
    ([], "Usage:"),
    (["rnu"], "unexpected argument rnu"),
    (["run", "--sorce=postgres://u:hunter2@h/d"], "unexpected argument --sorce"),
    (["run", "postgres://u:hunter2@h/d"], "walferry run --help"),
    (["run", "-c", "postgres://u:hunter2@h/d"], "--source"),
    (["run", "-c", "absent.toml"], "cannot read absent.toml"),
    (["run", "--source", ""], "--source: it is empty"),
    (["run", "--source", "dbname=d", "--destination", ""], "--destination: its value is empty"),
    (["local-clickhouse", "--http-port", "70000"], "--http-port"),
    (["resync"], "--all"),
    (["init"], "--source is required"),
    (["wait", "--timeout", "soon"], "as in 30s or 5m"),
    (["pause", "--timeout", "0"], "as in 30s or 5m"),
])
def test_wrong_usage_is_status_2(folder, arguments, words):
    process = Walferry(*arguments, log_file=folder / "log")
    assert process.wait() == 2
    assert words in process.log
    assert "hunter2" not in process.log


def test_the_file_comes_from_the_flag_the_variable_or_the_folder(folder):
    for name in ("flag", "variable", "walferry"):
        (folder / f"{name}.toml").write_text("mistake = 1\n")

    def complaint(*arguments, **env):
        process = Walferry("run", *arguments, log_file=folder / "log", env=env)
        assert process.wait() == 2
        return process.log

    assert "flag.toml:1" in complaint("-c", "flag.toml", WALFERRY_CONFIG="variable.toml")
    assert "variable.toml:1" in complaint(WALFERRY_CONFIG="variable.toml")
    assert "walferry.toml:1" in complaint()


def test_every_key_is_documented():
    keys = set(re.findall(r'"(\w+)"', (ROOT / "src/config/keys.h").read_text()))
    manual = (ROOT / "docs/configuration.md").read_text()
    assert len(keys) > 50
    assert [key for key in keys if not re.search(rf"`\[?{key}\b", manual)] == []


def test_a_password_of_special_characters_goes_in_by_variable(ferry, source):
    password = "p@ss/:w#r?d% &=+"
    user = f"{ferry.name}_reader"
    source.server.create_role(user)
    source.admin(f"ALTER ROLE {user} PASSWORD '{password}'", f"GRANT pg_read_all_data TO {user}")
    create_numbers(source)
    ferry.env = {"SECRET": password}
    ferry.configure(mode="load_only", url=(
        f"postgres://{user}:${{SECRET}}@{LOOPBACK}:{source.server.port}/{source.name}"))
    assert password not in ferry.once()
    ferry.wait_until_equal("t")


def test_json_logs_are_json_throughout(ferry, source):
    create_numbers(source)
    good = ferry.command("run", "--once", "--log-format", "json")
    ferry.config["mistake"] = 1
    bad = ferry.command("run", "--log-format", "json", status=2)
    assert good and bad
    for line in (good + bad).splitlines():
        assert set(json.loads(line)) == {"time", "level", "message"}


def test_a_load_is_a_bar_on_a_terminal_and_lines_elsewhere(ferry, source, clickhouse_proxy):
    create_numbers(source)
    held = clickhouse_proxy.hold(f"INSERT INTO `{source.name}`")
    ferry.start().wait_for_log(r"loading src public\.t: \d+%, \d+ rows, \d+ rows/s")
    assert "\033" not in ferry.process.log
    ferry.kill()

    terminal, its_end = pty.openpty()
    os.set_blocking(terminal, False)
    screen = bytearray()

    def shows_a_bar():
        with suppress(BlockingIOError):
            screen.extend(os.read(terminal, 4096))
        return re.search(rb"\r\033\[K\[[#.]{20}\] \d+%.* rows/s", screen)

    with subprocess.Popen([program(), "run", "-c", ferry.config_file], stderr=its_end,
                          env=clean_environment()) as process:
        try:
            wait_for(shows_a_bar, "a progress bar")
        finally:
            process.kill()
            os.close(terminal)
            os.close(its_end)
    assert held.caught > 0


def test_a_second_signal_stops_at_once_and_loses_nothing(ferry, source, destination):
    create_numbers(source)
    process = ferry.follow()
    wait_for_state(ferry, "running")
    with destination.stalled():
        source.run("INSERT INTO t VALUES (10, 10)")
        wait_for(lambda: metric(ferry, "rows_pulled_total") == 1, "the row to be received")
        process.signal(signal.SIGTERM)
        process.wait_for_log("a second signal")
        process.signal(signal.SIGINT)
        assert process.wait() == 1
    assert "stopping at once" in process.log
    ferry.start()
    ferry.wait_until_equal("t")


def test_a_listen_address_that_is_taken_is_refused_first(ferry, source):
    create_numbers(source)
    with socket.create_server((LOOPBACK, 0)) as taken:
        ferry.config["listen"] = f"{LOOPBACK}:{taken.getsockname()[1]}"
        assert f"cannot listen on {ferry.config['listen']}" in ferry.once(status=2)
    assert not ferry.created_anything()


def test_the_default_address_may_be_taken(ferry, source):
    create_numbers(source)
    del ferry.config["listen"]
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        # If something else has it already, that serves as well.
        with suppress(OSError):
            holder.bind((LOOPBACK, 9470))
            holder.listen()
        assert re.search("warning.*cannot listen on 127.0.0.1:9470", ferry.once())
    ferry.wait_until_equal("t")


def test_listen_can_be_off_or_any_port(ferry, source):
    create_numbers(source)
    ferry.config["listen"] = "off"
    assert "the page" not in ferry.once()
    ferry.config["listen"] = f"{LOOPBACK}:0"
    address = ferry.start().wait_for_log(r"metrics are at http://(\S+)")[1]
    assert request(address, "/healthz") == (200, "ok\n")
    assert "src" in printed(ferry.spawn("status", "--listen", address))


def test_status_needs_none_of_the_passwords(ferry, source):
    create_numbers(source)
    ferry.env = {"URL": source.url}
    ferry.configure(url="${URL}")
    ferry.follow()
    wait_for(lambda: (source_status(ferry)["slot"] or {}).get("active"), "the slot to be read")
    wait_for(lambda: metric(ferry, "load_progress_ratio") == 1, "the table to stream")
    ferry.env = {}
    text = ferry.command("status")
    assert re.match(r"SOURCE +STATE +LAG +WAL RETAINED.*\nsrc +running .* active", text)
    assert re.search(rf"src +public\.t +{source.name}\.t +streaming", text)
    assert PASSWORD not in text + ferry.command("status", "--json")


def test_pause_holds_changes_back_until_resume(ferry, source):
    other = ferry.add_source("other")
    create_numbers(source)
    create_numbers(other)
    ferry.follow()
    wait_for_state(ferry, "running")
    assert "choose other or src" in ferry.command("pause", "nosuch", status=2)
    ferry.command("pause", "src")
    wait_for_state(ferry, "paused")
    for database in (source, other):
        database.run("INSERT INTO t VALUES (10, 10)")
    ferry.wait_until_equal("t", source="other")
    assert len(ferry.rows("t")) == 3
    wait_for(lambda: source_status(ferry)["lag_seconds"] > 0, "the lag to grow")
    ferry.command("resume")
    ferry.wait_until_equal("t")
    wait_for(lambda: source_status(ferry)["lag_seconds"] == 0, "the lag to end")


def test_a_resume_that_cannot_be_stored_at_once_is_not_lost(ferry, source, clickhouse_proxy):
    create_numbers(source)
    process = ferry.follow()
    ferry.command("pause")
    wait_for_state(ferry, "paused")
    source.run("INSERT INTO t VALUES (10, 10)")
    clickhouse_proxy.refuse()
    ferry.command("resume")
    process.wait_for_log("trying again")
    clickhouse_proxy.resume()
    ferry.wait_until_equal("t")


@pytest.mark.parametrize("order, effect", [
    (["pause"], "paused;"), (["resync", "t"], "loading into"),
    (["resync", "--all"], "loading into")])
def test_an_order_outlasts_a_session_that_ends_before_it_is_stored(
        ferry, source, source_proxy, clickhouse_proxy, order, effect):
    create_numbers(source)
    process = ferry.follow()
    wait_for_state(ferry, "running")
    outage = clickhouse_proxy.answer("INSERT INTO", 503, "away")
    command = ferry.spawn(*order, "-c", ferry.config_file)
    wait_for(lambda: source_status(ferry)["queued"], "the order to be queued")
    # The second of these saves began after the order was given.
    outage.wait(outage.caught + 2)
    # A pause ends the session by itself.
    if order != ["pause"]:
        source_proxy.cut()
        process.wait_for_log("lost the connection|the replication connection was closed")
    assert effect not in process.log
    outage.release()
    process.wait_for_log(effect)
    assert command.wait() == 0


def test_orders_do_not_go_to_another_setup_at_the_same_address(ferry, source):
    create_numbers(source)
    ferry.start()
    wait_for_state(ferry, "running")
    ferry.config["name"] = "another"
    assert "when walferry next runs" in ferry.command("pause")
    source.run("INSERT INTO t VALUES (4)")
    ferry.wait_until_equal("t")
    assert source_status(ferry)["state"] == "running"


def test_resync_mends_the_named_table_alone(ferry, source, clickhouse):
    create_numbers(source)
    create_numbers(source, "u")
    ferry.follow()
    wait_for(lambda: metric(ferry, "load_progress_ratio") == 2, "both tables to stream")
    clickhouse.run(*(f"DELETE FROM {source.name}.{table} WHERE id = 1" for table in "tu"))
    assert "matches no table" in ferry.command("resync", "absent", status=2)
    assert ferry.command("resync", "t") == "src: reloading public.t\n"
    ferry.wait_until_equal("t")
    assert len(ferry.rows("u")) == 2
    ferry.command("resync", "--all", "--from", "src")
    ferry.wait_until_equal("u")


def test_resync_mends_a_view_that_a_late_statement_has_put_back(ferry, source, clickhouse):
    create_numbers(source)
    ferry.follow()
    ferry.wait_until_equal("t")
    old = clickhouse.value(f"SHOW CREATE {source.name}.t_current")
    source.run("ALTER TABLE t ADD w int", "UPDATE t SET w = 1")
    ferry.wait_until_equal("t")
    clickhouse.run(old.replace("CREATE VIEW", "CREATE OR REPLACE VIEW"))
    ferry.command("verify", status=1)
    ferry.command("resync", "t")
    ferry.wait_until_equal("t")
