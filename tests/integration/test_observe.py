"""Metrics, probes, alert rules, and who may use the listener."""

import re
import subprocess

import pytest

from tests.integration.helpers import create_numbers
from tests.integration.watching import (Agent, get, metric, request, source_status,
                                        wait_for_state)
from tests.support.system import ROOT, wait_for

RULES = ROOT / "deploy/prometheus"
TOKEN = "0123456789abcdef"


def promtool(*arguments, text=None):
    tool = subprocess.check_output(ROOT / "scripts/fetch-promtool", text=True).strip()
    done = subprocess.run([tool, *arguments], input=text, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_alert_rules_fire_when_they_should():
    promtool("check", "rules", RULES / "alerts.yml")
    promtool("test", "rules", RULES / "alerts_test.yml")


def test_metrics_count_what_happened(ferry, source):
    source.run('CREATE TABLE "a""b\\c\nd" (id int PRIMARY KEY)',
               "CREATE TABLE t (id int PRIMARY KEY, price numeric(9, 2))",
               "INSERT INTO t VALUES (1, 1), (2, 2)")
    ferry.start()
    wait_for(lambda: metric(ferry, "load_progress_ratio") == 2, "the load")
    source.run("INSERT INTO t VALUES (3, 'NaN'), (4, 4), (5, 5)")
    expected = {"rows_loaded_total": 2, "rows_pulled_total": 3, "rows_pushed_total": 5,
                "commit_lag_seconds_count": 3, "altered_values_total": 1, "retries_total": 0,
                "slot_active": 1, "ready": 1}
    for name, value in expected.items():
        wait_for(lambda: metric(ferry, name) == value, f"{name} to be {value}")
    wait_for(lambda: metric(ferry, "destination_active_parts") > 0, "parts to be counted")
    promtool("check", "metrics", text=get(ferry, "/metrics")[1])


def test_rules_and_manual_name_the_metrics_that_exist(ferry, new_postgres, destination):
    source = ferry.add_source("src", server=new_postgres({"max_slot_wal_keep_size": "1GB"}))
    create_numbers(source)
    ferry.follow()
    wait_for_state(ferry, "running")
    with destination.stalled():
        def estimated():
            source.run("UPDATE t SET v = v + 1")
            return metric(ferry, "slot_until_lost_seconds") > 0

        wait_for(estimated, "the time until the slot is lost")
        served = set(re.findall(r"^# TYPE walferry_(\w+)", get(ferry, "/metrics")[1], re.M))
    assert set(re.findall(r"walferry_(\w+)", (RULES / "alerts.yml").read_text())) <= served
    manual = (ROOT / "docs/operations.md").read_text()
    assert [name for name in served if f"`{name}`" not in manual] == []


@pytest.mark.parametrize("transport, limit", [("udp", 1432), ("unix", 8192)])
def test_dogstatsd_gets_every_row_counted_once(ferry, source, cleanup, transport, limit):
    agent = Agent(ferry.folder / "agent.socket" if transport == "unix" else None)
    cleanup.callback(agent.close)
    create_numbers(source)
    ferry.config["dogstatsd"] = {"interval": "200ms", "tags": ["team:data"]}
    ferry.env = {"DD_DOGSTATSD_URL": agent.url, "DD_ENV": "test"}
    ferry.start()
    wait_for(lambda: sum(agent.values("rows_pushed")) == 3, "the loaded rows to be counted")
    source.run("INSERT INTO t VALUES (10, 10)")
    ferry.wait_until_equal("t")
    ferry.stop()
    wait_for(lambda: sum(agent.values("rows_pushed")) == 4, "the last push")
    assert max(map(len, agent.datagrams)) <= limit
    tags = rf"\|#walferry:{ferry.name},team:data,env:test(,[\w:./-]+)*"
    for line in agent.lines:
        assert re.fullmatch(rf"(walferry[\w.]+:[\d.e+-]+\|[gc]|_sc\|[\w.]+\|[02]){tags}", line)


def test_an_absent_agent_costs_one_warning(ferry, source):
    create_numbers(source)
    ferry.config["dogstatsd"] = {"url": f"unix://{ferry.folder}/absent", "interval": "100ms"}
    ferry.start().wait_for_log("cannot send metrics")
    ferry.wait_until_equal("t")
    process = ferry.process
    ferry.stop()
    assert process.log.count("cannot send metrics") == 1


def test_readiness_follows_both_sides(ferry, source, source_proxy, clickhouse_proxy):
    create_numbers(source)
    ferry.follow()
    for row, (proxy, reason) in enumerate([(clickhouse_proxy, "destination"),
                                           (source_proxy, "source src")], start=10):
        wait_for(lambda: get(ferry, "/readyz") == (200, "ready\n"), "readiness")
        proxy.refuse()
        source.run(f"INSERT INTO t VALUES ({row}, 0)")
        wait_for(lambda: (reply := get(ferry, "/readyz"))[0] == 503 and reason in reply[1], reason)
        assert get(ferry, "/healthz")[0] == 200
        proxy.resume()
    wait_for(lambda: get(ferry, "/readyz")[0] == 200, "readiness")


def test_other_pages_and_names_are_turned_away(ferry, source):
    create_numbers(source)
    ferry.start()
    wait_for_state(ferry, "running")
    address, pause = ferry.config["listen"], {"source": "src"}
    assert request(address, "/api/status", headers={"Host": "example.com"})[0] == 403
    assert request(address, "/api/pause", pause, {"Origin": "https://example.com"})[0] == 403
    assert request(address, "/api/pause", pause, {"Content-Type": "text/plain"})[0] == 415
    assert request(address, "/api/pause?source=src")[0] == 404
    assert request(address, "/api/pause", {"source": "x" * 5000})[0] == 413
    assert request(address, "/api/pause", ["src"])[0] == 400
    assert request(address, "/api/pause", {"source": "absent"})[0] == 400
    flush = {"source": "src", "schema": "public", "table": "t", "position": "soon"}
    assert request(address, "/api/flush", flush)[0] == 400
    assert source_status(ferry)["state"] == "running"


def test_on_loopback_a_token_guards_changes_and_not_reading(ferry, source):
    create_numbers(source)
    ferry.config["token"] = TOKEN
    ferry.start()
    wait_for_state(ferry, "running")
    assert request(ferry.config["listen"], "/api/pause", {"source": "src"})[0] == 401
    ferry.env = {"WALFERRY_TOKEN": TOKEN[::-1]}
    assert "token is missing or wrong" in ferry.command("pause", status=2)
    ferry.env = {}
    ferry.command("pause")
    wait_for_state(ferry, "paused")
    assert TOKEN not in ferry.process.log + get(ferry, "/api/status")[1]


@pytest.mark.parametrize("token, refusal", [(TOKEN, 401), (None, 403)])
def test_off_loopback_only_the_metrics_and_the_probes_need_no_token(ferry, source, token, refusal):
    create_numbers(source, "confidential")
    address = ferry.config["listen"]
    ferry.config["listen"] = "0.0.0.0:" + address.partition(":")[2]
    ferry.env = {"WALFERRY_TOKEN": token} if token else {}
    ferry.start()
    wait_for(lambda: request(address, "/readyz")[0] == 200, "readiness")
    assert [request(address, path)[0] for path in ("/metrics", "/healthz", "/page.js")] == 3 * [200]
    for path in ("/", "/api/status", "/api/history", "/api/absent"):
        status, text = request(address, path)
        assert status == refusal and "confidential" not in text and ferry.name not in text
    assert "<html" in request(address, "/")[1]
    assert request(address, "/api/wait", {"source": "src"})[0] == refusal

    if token:
        assert request(address, "/api/status", None, {"Authorization": f"Bearer {token}"})[0] == 200
        assert "confidential" in ferry.command("status")
        assert "1 table up to date" in ferry.command("wait")
        ferry.env = {}
        assert "token is missing or wrong" in ferry.command("wait", status=2)
    else:
        assert "set `token`" in ferry.process.log
    assert "WALFERRY_TOKEN" in ferry.command("status", status=2)
