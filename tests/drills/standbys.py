"""Physical standbys for the drills."""

from tests.drills.probes import log_position
from tests.support.postgres import SUPERUSER, Database
from tests.support.system import wait_for

# Of the standby's physical slot, and of its connection to the primary.
NAME = "standby"


def make_standby(new_postgres, primary, **settings):
    primary.admin(f"SELECT pg_create_physical_replication_slot('{NAME}', true)")
    return new_postgres({
        "primary_conninfo": f"{primary.url(user=SUPERUSER)}?application_name={NAME}",
        "primary_slot_name": NAME, "hot_standby_feedback": "on",
        "wal_receiver_status_interval": "1s", "wal_retrieve_retry_interval": "200ms", **settings,
    }, copy_of=primary, standby=True)


def set_live(server, **settings):
    server.admin(*(f"ALTER SYSTEM SET {name} = '{value}'" for name, value in settings.items()),
                 "SELECT pg_reload_conf()")


def _wait_on(standby, source, query, what, nudge=lambda: None):
    there = Database(standby, source.name)

    def holds():
        nudge()
        return there.rows(query)

    wait_for(holds, what)
    there.disconnect()


def wait_until_replayed(standby, source):
    replayed = f"SELECT 1 WHERE pg_last_wal_replay_lsn() >= '{log_position(source)}'"
    _wait_on(standby, source, replayed, "the standby to catch up")


def wait_until_slot_synced(standby, source):
    """The copy of a slot lasts only once the original has passed a record of open transactions."""
    _wait_on(standby, source, "SELECT 1 FROM pg_replication_slots WHERE synced AND NOT temporary",
             "the standby to have the slot",
             lambda: source.admin("SELECT pg_log_standby_snapshot()"))
