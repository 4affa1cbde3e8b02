"""pgbench's own tables and transactions."""

from tests.support.postgres import Database

ACCOUNTS = "pgbench_accounts"
TABLES = [ACCOUNTS, "pgbench_branches", "pgbench_tellers", "pgbench_history"]
ACCOUNTS_PER_BRANCH = 100_000
_CLIENTS = 4


def create(database: Database, branches: int) -> None:
    database.server.tool("pgbench", "--initialize", "--quiet", f"--scale={branches}", database.url)
    # pgbench leaves this one table without a key.
    database.run("ALTER TABLE pgbench_history ADD id bigint GENERATED ALWAYS AS IDENTITY "
                 "PRIMARY KEY")
    database.admin("CHECKPOINT")


def transact(database: Database, transactions: int) -> None:
    """Each has three one-row updates and an insert. Leaves no vacuum or checkpoint to do later."""
    # Not waiting for the disk makes the same WAL sooner.
    database.server.tool(
        "pgbench", "--no-vacuum", "--protocol=prepared", f"--client={_CLIENTS}", "--jobs=2",
        f"--transactions={transactions // _CLIENTS}",
        f"{database.url}?options=-csynchronous_commit%3Doff")
    database.admin(f"VACUUM ANALYZE {', '.join(TABLES)}", "CHECKPOINT")


def keep_rate(database: Database, per_second: int, seconds: int) -> None:
    """The same transactions, durable, on a schedule. Raises if it could not be kept."""
    before = database.value("SELECT count(*) FROM pgbench_history")
    database.server.tool("pgbench", "--no-vacuum", "--protocol=prepared", f"--client={_CLIENTS}",
                         f"--rate={per_second}", f"--time={seconds}", database.url)
    made = database.value("SELECT count(*) FROM pgbench_history") - before
    if made < 0.9 * per_second * seconds:
        raise RuntimeError(f"pgbench made {made:,} transactions in {seconds} s: this machine "
                           f"cannot keep {per_second:,} a second")
