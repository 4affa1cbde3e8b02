"""Whatever happens, the destination ends up equal to the source, and its history to the past.

WALFERRY_TEST_SEEDS is a seed or a range of them, as in 7 or 100-399. A failure shows the seed in
the test's name, and every statement. The timing of kills differs from run to run.
"""

import random

import pytest

from tests.integration.helpers import scaled, seeds
from tests.integration.past import Past, keep_history
from tests.integration.workload import KEYLESS_KINDS, KINDS, LETTERS, Workload
from tests.support.destination import TableName
from tests.support.system import wait_for

pytestmark = [pytest.mark.every_destination,
              pytest.mark.parametrize("seed", seeds("1-3", "1-200"), ids="seed{}".format)]


@pytest.fixture
def new_past(request, ferry, seed):
    """Plain ClickHouse gets histories, and BigQuery for odd seeds. The rest show runs with none."""
    def make(tables, source=None):
        destination = request.node.callspec.params["destination"]
        if destination != "clickhouse" and (destination, seed % 2) != ("bigquery", 1):
            return None
        keep_history(ferry)
        return Past(ferry, tables, source, seed)

    return make


def compare_pasts(ferry, pick, pasts, unified=None):
    """With walferry stopped and up to date. `pasts` has each source's workload and its record.

    A moment so far may lie in a gap, as after DDL. Nothing that follows causes one, so each of
    those moments must be known.
    """
    asked = {}
    for workload, past in pasts:
        streamed = [table for table in past.tables if workload.is_streamed(table)]
        earlier = [note for note in past.notes if note.table in streamed]
        asked[past] = pick.sample(earlier, min(len(earlier), scaled(20, 100)))
        past.tables, past.notes = streamed, []
    for before in [ferry.start, ferry.sync, ferry.kill]:
        before()
        for workload, past in pasts * 3:
            workload.transaction(past.tables,
                                 {workload.insert: 3, workload.update: 4, workload.delete: 1})
            past.note()
    ferry.once()
    for _, past in pasts:
        assert past.compare(unified=unified) >= 9
        print(f"-- `_as_of` knew {past.compare(asked[past], unified)} of {len(asked[past])}")
        for table in past.tables:
            ferry.wait_until_snapshot(table, source=past.name, timeout=0)


def play(ferry, pick, transact, compare, pasts, unified=None):
    """Rounds of transactions, with walferry running, stopped or killed, and checks between."""
    pasts = [(workload, past) for workload, past in pasts if past]
    ferry.config["load"]["rows_per_range"] = pick.choice([100, 100_000])
    ferry.config["destination"]["batch_rows"] = pick.choice([100, 200_000])
    # On a busy machine, the usual share puts the next copy of a polled child a minute away.
    ferry.config["stream"]["recopy_share"] = 1
    # With the small one, whatever is written while walferry is down is read in windows.
    ferry.config["stream"]["catch_up_window"] = pick.choice(["64KiB", "256KiB", "off"])
    ferry.start()
    for _ in range(scaled(8, 25)):
        event = pick.choice(["compare", "compare", "kill", "kill", "down", "restart the source"])
        print(f"-- {event}")
        if event == "down":
            ferry.sync()
            # A process that has yet to say anything may have yet to take signals.
            ferry.process.wait_for_log(r"\S")
            ferry.stop()
        for _ in range(pick.randint(1, 8)):
            transact()
            for _, past in pasts:
                past.note(certain=False)
        if event == "compare":
            compare()
        elif event == "restart the source":
            # At its very first start, walferry takes a source that is away for a wrong address.
            wait_for(lambda: all(source.slots() for source in ferry.sources.values()), "the slots")
            ferry.postgres.restart(pick.choice(["fast", "immediate"]))
        else:
            if event == "kill":
                ferry.kill()
            ferry.start()
    compare()
    # A copy that was equal only in passing would show here.
    ferry.stop()
    ferry.once()
    compare()
    if pasts:
        compare_pasts(ferry, pick, pasts, unified)


def add_source(ferry, name, turn, **settings):
    """Each encoding has its turn, with each amount of DDL."""
    encoding = list(LETTERS)[(turn + turn // 3) % len(LETTERS)]
    return ferry.add_source(name, options=f"ENCODING '{encoding}'", **settings)


def test_one_source(ferry, seed, new_past):
    pick = random.Random(seed)
    source = add_source(ferry, "src", seed - 1)
    workload = Workload(source, pick)
    tables = ["t1", "t2", "t3"]
    ferry.configure(tables=["public.t*"])
    for table, kind in zip(tables, KINDS):
        workload.create_table(table, kind)
    # Much DDL means many reloads, which would mend what the stream got wrong before it is seen.
    ddl = [0, 3, 1][seed % 3]
    steps = workload.row_steps() | {workload.alter_columns: 3 * ddl, workload.alter_table: ddl}

    def transact():
        if workload.chance(0.02):
            tables.append(f"t{len(tables) + 1}")
            workload.create_table(tables[-1])
        if workload.chance(0.1):
            workload.add_label()
        workload.transaction(tables, steps)
        if workload.chance(0.1):
            workload.swap_names_briefly(tables)

    def compare():
        for table in tables:
            ferry.wait_until_equal(table)

    play(ferry, pick, transact, compare, [(workload, new_past(tables))])


def test_tables_of_every_method(ferry, seed, new_past):
    pick = random.Random(seed)
    source = add_source(ferry, "src", seed - 1)
    workload = Workload(source, pick)
    tables = [f"t{number}" for number in range(len(KEYLESS_KINDS))]
    ferry.configure(tables=["public.t*"])
    for table, kind in zip(tables, KEYLESS_KINDS):
        workload.create_keyless_table(table, kind)
    steps = workload.row_steps() | {workload.delete_one: 15, workload.alter_columns: 3 * (seed % 3)}
    # Any update has a table with no identity copied again, which would hide what the stream did.
    only_inserts = {workload.insert: 20, workload.truncate: 1}

    def transact():
        workload.transaction(tables, steps if workload.chance(0.5) else only_inserts)
        workload.transaction(tables[1:2], steps)
        # It takes a running walferry to unpublish a table that has lost its identity.
        if workload.chance(0.15) and ferry.processes[-1].running:
            workload.change_method(pick.choice(tables))

    def compare():
        for table in tables:
            ferry.wait_until_equal(table)

    play(ferry, pick, transact, compare, [(workload, new_past(tables))])


def test_a_table_unified_over_two_sources(ferry, seed, new_past):
    pick = random.Random(seed)
    workloads = [Workload(add_source(ferry, name, seed, tables=["t"]), random.Random(seed))
                 for name in ("jp", "us")]
    # With one seed they make the same table, and rows with the same keys. Then they part ways.
    for workload in workloads:
        workload.create_table("t")
        workload.random = pick
    unified = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(unified): {"table": "t"}}
    later_columns = [f"c{100 + number} {workloads[0].any_type()}" for number in range(4)]

    def add_column(table):
        return f"ALTER TABLE {table} ADD IF NOT EXISTS {pick.choice(later_columns)}"

    def transact():
        workload = pick.choice(workloads)
        if workload.chance(0.1):
            workload.add_label()
        workload.transaction(["t"], workload.row_steps() | {add_column: 4})

    def compare():
        ferry.wait_until_unified(unified, {name: "TABLE t" for name in ferry.sources})
        for name in ferry.sources:
            ferry.wait_until_equal("t", source=name)

    pasts = [(workload, new_past(["t"], name)) for workload, name in zip(workloads, ferry.sources)]
    play(ferry, pick, transact, compare, pasts, unified)
