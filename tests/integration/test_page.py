"""The page, in headless Chromium."""

import json
import os
import re
import signal

import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from tests.integration.browsing import Page, start_chromium
from tests.integration.helpers import COPY, MIB, create_numbers, writing
from tests.integration.watching import Agent, metric, source_status, wait_for_state
from tests.support.system import wait_for, wait_until

TOKEN = "0123456789abcdef"
LONG_NAME = "customer_subscription_invoice_line_item_adjustment_history_v20"


@pytest.fixture(scope="module")
def browser():
    with start_chromium() as driver:
        yield driver


def test_it_shows_a_history_and_why_its_snapshot_is_behind(ferry, source, source_proxy, browser):
    create_numbers(source)
    ferry.configure(history="30d")
    ferry.follow()
    page = Page(browser, ferry)
    page.wait_for("#flow", r"Snapshot .* old")
    page.wait_for("#tables", r"public\.t history\s.*t_history\s+streaming")
    held = source_proxy.hold(COPY)
    page.resync("t")
    note = wait_for(lambda: source_status(ferry)["tables"][1]["snapshot_note"], "the note")
    page.wait_for("#tables", re.escape(note))
    held.release()
    page.wait_for("#summary", "Replicating")


def test_it_shows_the_flow_and_loads_nothing_from_outside(ferry, source, browser):
    create_numbers(source)
    # So that the figures below leave the load out.
    ferry.once()
    ferry.follow()
    page = Page(browser, ferry)
    source.run("INSERT INTO t SELECT g, g FROM generate_series(100, 1333) g")
    page.wait_for("#summary", "Replicating")
    page.wait_for("#flow", r"(?s)src.*running.*Destination.*127\.0\.0\.1")
    page.wait_for("#tables", r"public\.t.*streaming\s+0 ms\s+key\s+0\s+1,234\s+1,234")
    page.wait_for("#tally", r"^1 table\s+1 current$")
    page.wait_for("#age", r"^Updated \d s ago$")
    assert page.text("#problems") == ""
    page.wait_for("#batches", rf"{source.name}\.t\s+1,234\s+1,234")
    page.wait_for("#throughput-chart output", "rows/s")
    assert len(browser.find_elements(By.CSS_SELECTOR, "figure canvas")) == 3
    loaded = browser.execute_script(
        "return performance.getEntriesByType('resource').map((entry) => entry.name)")
    assert loaded and all(url.startswith(browser.current_url) for url in loaded)
    assert browser.get_log("browser") == []


def test_old_figures_are_not_green_and_say_their_age(ferry, source, browser):
    create_numbers(source)
    ferry.follow()
    page = Page(browser, ferry)
    page.wait_for("#summary", "Replicating")
    assert {"Replicating", "1 current", "running", "answering", "streaming"} == page.green()

    # Its requests hang, so only the page's own clock can tell.
    ferry.process.freeze()
    page.wait_for("#outage", r"The figures below are ([5-9]|\d\d) s old")
    assert page.green() == set()
    ferry.process.thaw()
    page.wait_for("#summary", "Replicating")
    assert page.text("#outage") == ""

    ferry.stop()
    page.wait_for("#summary", "does not answer")
    assert page.green() == set()
    page.click("Pause")
    page.wait_for("#refusal", "No answer")
    page.click("Dismiss")
    assert page.text("#refusal") == ""


def test_names_and_errors_stay_text(ferry, source, browser):
    markup = "<img src=x onerror=alert(1)>"
    source.run(f'CREATE TABLE "{markup}" (id int PRIMARY KEY)', 'CREATE TABLE "<u>keyless" (a int)',
               'ALTER TABLE "<u>keyless" ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY')
    ferry.start()
    page = Page(browser, ferry)
    page.wait_for("#tables", re.escape(f"public.{markup}"))
    page.wait_for("#tables .message", "row-level security")
    assert "<u>keyless" in page.text("#tables")
    assert browser.find_elements(By.CSS_SELECTOR, "main img, main u") == []
    browser.find_element(By.ID, "filter").send_keys("keyless")
    assert markup not in page.text("#tables")


def test_its_buttons_work_and_ask_for_the_token(ferry, source, browser):
    create_numbers(source)
    ferry.config["token"] = TOKEN
    ferry.follow()
    page = Page(browser, ferry)
    page.click("Pause")
    page.give_token(TOKEN)
    wait_for_state(ferry, "paused")
    page.click("Resume")
    wait_for_state(ferry, "running")
    source.run("INSERT INTO t VALUES (4), (5)")
    page.resync("t")
    wait_until(lambda: metric(ferry, "rows_loaded_total"), 8)
    # The rows of this load, and not of both.
    page.wait_for("#tables", r"streaming.*key\s+5\s")


def test_off_loopback_it_shows_nothing_until_it_has_the_token(ferry, source, browser):
    create_numbers(source)
    ferry.config["listen"] = ferry.config["listen"].replace("127.0.0.1", "0.0.0.0")
    ferry.start()
    page = Page(browser, ferry)
    page.wait_for("#outage", "token")
    assert page.text("#login") == page.text("#figures") == ""
    ferry.stop()

    ferry.config["token"] = TOKEN
    ferry.start()
    page.wait_for("#summary", "Needs the token")
    page.give_token("falsch-ünd-間違い")
    page.wait_for("#login", "not this walferry's token")
    assert page.text("#figures") == ""
    page.give_token(TOKEN)
    page.wait_for("#summary", "Replicating")
    browser.refresh()
    page.click("Pause")
    page.wait_for("#summary", "Paused")
    assert page.text("#login") == ""
    assert TOKEN not in browser.current_url + browser.page_source


def test_a_lag_that_is_unknown_is_not_zero(ferry, source, source_proxy, browser):
    create_numbers(source)
    load = source_proxy.hold(COPY)
    ferry.start()
    load.wait()
    page = Page(browser, ferry)
    page.wait_for("#tables", r"loading 0%\s+unknown")
    page.wait_for("#flow", r"Lag\s+unknown")
    page.wait_for("#lag-chart output", "^unknown")
    page.wait_for("#summary", "Loading")
    load.release()
    page.wait_for("#summary", "Replicating")


def test_a_frozen_wal_sender_shows_until_rows_flow(ferry, source, browser):
    create_numbers(source)
    ferry.follow()
    page = Page(browser, ferry)
    page.wait_for("#summary", "Replicating")
    sender = source.value(
        "SELECT active_pid FROM pg_replication_slots WHERE database = current_database()")
    with writing(source, "UPDATE t SET v = {n} WHERE id = 1"):
        os.kill(sender, signal.SIGSTOP)
        try:
            page.wait_for("#summary", "Needs attention")
            page.wait_for("#problems", "^src ")
            page.wait_for("#tally", "1 stalled")
            wait_for(lambda: page.lag("t") >= 5, "the table's lag to grow")
            assert page.green() == {"answering"}
        finally:
            os.kill(sender, signal.SIGCONT)
        page.wait_for("#summary", "Replicating")


def test_a_table_whose_reload_is_held_up_leads_the_page(ferry, source, source_proxy, browser):
    create_numbers(source, "flowing")
    create_numbers(source, "frozen")
    ferry.follow()
    page = Page(browser, ferry)
    load = source_proxy.hold(COPY)
    source.run("ALTER TABLE frozen ALTER v TYPE text", "UPDATE frozen SET v = 'new'")
    page.wait_for("#problems", r"^src: public\.frozen [\d.]+ s behind: \w+")
    assert page.text("#summary") == "Behind"
    assert page.text("#tally").split("\n") == ["2 tables", "1 behind", "1 current"]
    assert page.lag("frozen") >= 10
    page.wait_for("#flow", "table behind")
    load.release()
    page.wait_for("#summary", "Replicating")


def test_requests_wait_for_a_silent_destination_and_can_be_taken_back(
        ferry, source, clickhouse_proxy, browser):
    create_numbers(source)
    ferry.follow()
    page = Page(browser, ferry)
    clickhouse_proxy.stall()
    source.run("UPDATE t SET v = 1")
    page.wait_for("#destination", r"No reply for \d+ s")
    assert page.text("#summary") == "Needs attention"
    assert not {"answering", "streaming", "running"} & page.green()

    page.click("Pause")
    page.wait_for("#queued", "Queued pause src")
    page.wait_for("#flow", "pause queued")
    page.click("Take back", "#queued")
    page.wait_for("#queued", "^$")
    clickhouse_proxy.resume()
    source.run("UPDATE t SET v = 2")
    ferry.wait_until_equal("t")
    page.wait_for("#summary", "Replicating")


def test_tables_follow_a_paused_source_and_a_resync_can_be_taken_back(ferry, source, browser):
    create_numbers(source)
    ferry.follow()
    page = Page(browser, ferry)
    page.click("Pause")
    page.wait_for("#tally", "1 paused")
    source.run("UPDATE t SET v = 1")
    wait_for(lambda: page.lag("t") >= 2, "the table's lag to grow")
    assert page.text("#summary") == "Paused"
    assert page.green() == {"answering"}

    page.resync("t")
    page.wait_for("#queued", r"Queued resync public\.t from src")
    page.wait_for("#tables", "resync queued")
    page.click("Take back", "#tables")
    page.wait_for("#queued", "^$")
    page.click("Resume")
    ferry.wait_until_equal("t")
    page.wait_for("#summary", "Replicating")
    assert metric(ferry, "loads_total") == 1


def test_the_focus_stays_on_its_table_while_rows_move(ferry, source, destination, browser):
    for name in "abc":
        create_numbers(source, name)
    ferry.follow()
    page = Page(browser, ferry)
    page.wait_for("#tally", "3 current")
    browser.find_element(By.ID, "filter").send_keys(Keys.TAB, Keys.TAB)
    button = browser.switch_to.active_element
    assert button.accessible_name == "Resync: public.b from src"

    for failing, order in [("c", "cab"), ("b", "bac")]:
        with destination.refusing(ferry.table(failing)):
            source.run(f"UPDATE {failing} SET v = 1")
            wait_until(page.table_names, list(order))
            assert browser.switch_to.active_element == button
        wait_until(page.table_names, list("abc"))
        assert browser.switch_to.active_element == button
    button.send_keys(Keys.ENTER)
    assert page.confirm() == "Reload public.b from src?"


def test_on_a_phone_one_failing_table_of_200_is_on_the_first_screen(
        ferry, source, destination, browser):
    assert len(LONG_NAME) == 62
    source.run(*(f"CREATE TABLE a{n} (id int PRIMARY KEY)" for n in range(199)))
    create_numbers(source, LONG_NAME)
    ferry.follow()
    page = Page(browser, ferry, screen=(360, 640))
    with destination.refusing(ferry.table(LONG_NAME)):
        source.run(f"UPDATE {LONG_NAME} SET v = 1")
        page.wait_for("#tally", r"^200 tables\s+1 failing\s+199 current$")
        page.wait_for("#problems", rf"(?s)^src: public\.{LONG_NAME} failing.*refusal")
        assert page.text("#summary") == "Needs attention"
        for part in ("#summary", "#age", "#tally", "#problems"):
            assert 0 < page.bottom(part) <= 640, part
        assert page.table_names()[0] == LONG_NAME
        page.wait_for("#tables tbody", r"(?s)failing\s+[\d.]+ m?s\s+Resync.*refusal")
        assert page.past_the_edge(360) == []


def test_every_view_shows_wal_growing_in_an_outage_and_recovering(
        ferry, new_postgres, clickhouse_proxy, browser, cleanup):
    source = ferry.add_source("src", server=new_postgres())
    source.run("CREATE TABLE t (id serial PRIMARY KEY, pad text)")
    agent = Agent()
    cleanup.callback(agent.close)
    ferry.config["dogstatsd"] = {"url": agent.url, "interval": "200ms"}
    # The first rows fill it, so that the stream is stuck when the second come.
    ferry.config["stream"]["buffer"] = "4MiB"
    ferry.follow()
    page = Page(browser, ferry)
    wait_for(lambda: source_status(ferry)["slot"], "the slot to be read")

    def retained():
        [status] = json.loads(ferry.command("status", "--json"))["sources"]
        return [status["slot"]["retained_bytes"], metric(ferry, "slot_retained_bytes"),
                agent.latest("slot_retained_bytes"), page.size("#wal-chart output"),
                page.size("#flow .sources dl")]

    clickhouse_proxy.refuse()
    for least in (4 * MIB, 8 * MIB):
        source.run("INSERT INTO t (pad) SELECT repeat('x', 1000) FROM generate_series(1, 4500)")
        wait_for(lambda: min(retained()) > least, f"every view to show {least} bytes of WAL")
    page.wait_for("#summary", "Needs attention")
    page.wait_for("#problems", "Destination")
    assert metric(ferry, "destination_up") == 0
    assert metric(ferry, "lag_seconds") > 0

    clickhouse_proxy.resume()
    ferry.wait_until_equal("t")

    def released():
        # PostgreSQL lets go of a slot's WAL at its next checkpoints.
        source.admin("CHECKPOINT")
        return max(retained()) < MIB

    wait_for(released, "every view to show the WAL released")
    page.wait_for("#summary", "Replicating")
