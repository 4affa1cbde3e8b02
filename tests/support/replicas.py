"""Plays replication between servers that have no Keeper, as ClickHouse's source describes it."""

import re
import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from functools import partial

from tests.support.balancer import Balancer, Reply, Settings, send
from tests.support.clickhouse import ClickHouse, literal, quote
from tests.support.system import LOOPBACK

CLUSTER = "twins"
ON_CLUSTER = re.compile(r" ON CLUSTER '[^']*'")
DDL = re.compile(r"(CREATE|ALTER|DROP|RENAME|EXCHANGE|DELETE|UNDROP) ")
INSERT = re.compile(rb"INSERT INTO (?:`([^`]*)`\.`([^`]*)`"
                    rb"|FUNCTION cluster\('[^']*', '([^']*)', '([^']*)', (?:0|.*?, 0\))\))")
NEW_DATABASE = re.compile(r"CREATE DATABASE IF NOT EXISTS `([^`]*)`( ENGINE = Replicated)?")
REPLICATED_ENGINE = re.compile(r"ReplicatedReplacingMergeTree\((?:'([^']*)', '\{replica\}', )?")


def replica_xml(clusters: Mapping[str, Sequence[int]], own_port: int, *,
                internal_replication: bool = True) -> str:
    """For `ClickHouse(config=...)`: clusters of one shard, with a replica on each of the ports."""
    def shard(ports: Sequence[int]) -> str:
        replicas = "".join(f"<replica><host>{LOOPBACK}</host><port>{port}</port></replica>"
                           for port in ports)
        return (f"<shard><internal_replication>{int(internal_replication)}</internal_replication>"
                f"{replicas}</shard>")

    named = "".join(f"<{name}>{shard(ports)}</{name}>" for name, ports in clusters.items())
    return (f"<remote_servers>{named}</remote_servers>"
            f"<macros><shard>1</shard><replica>r{own_port}</replica></macros>")


class Kind(Enum):
    CLUSTER = "cluster"
    DATABASE = "database"
    CLOUD = "cloud"


class Replicas(Balancer):
    """The servers must have one another as the cluster `twins`.

    A server that is down misses DDL and rows, and takes them up in order at `catch_up`. One that
    is in `lagging` fetches rows only when it is told to sync. A wait for either takes as long as
    the request's settings say, or the server's defaults.
    """

    def __init__(self, servers: Sequence[ClickHouse], kind: Kind) -> None:
        self.kind = kind
        self.lagging: set[ClickHouse] = set()
        # As in 24.8, where ON CLUSTER waits for hosts that are down, whatever the output mode.
        self.waits_for_all_hosts = False
        # What system.clusters says. Either way, an insert goes to one server.
        self.internal_replication = True
        # The next requests get these, as from a service that is waking.
        self.not_ready: list[Reply] = []
        # Of each table that was made with one, by the table's name.
        self.keeper_paths: dict[str, list[str]] = {}
        # Those that pass for Replicated.
        self.databases: list[str] = []
        self._replicated_tables: set[str] = set()
        self._missed: dict[ClickHouse, list[Callable[[], object]]] = {s: [] for s in servers}
        self._unfetched: dict[ClickHouse, list[Callable[[], object]]] = {s: [] for s in servers}
        self._turn = threading.RLock()
        super().__init__(servers)

    def create_replicated_database(self, name: str) -> None:
        self.databases.append(name)
        for server in self.servers:
            server.run(f"CREATE DATABASE {quote(name)}")

    def catch_up(self, server: ClickHouse) -> None:
        with self._turn:
            for backlog in (self._missed[server], self._unfetched[server]):
                while backlog:
                    backlog.pop(0)()

    def respond(self, server: ClickHouse, settings: Settings, content: bytes) -> Reply:
        if self.not_ready:
            return self.not_ready.pop(0)
        if insert := INSERT.match(content):
            database, table = (name.decode() for name in insert.groups() if name)
            return self._insert(server, settings, (database, table), content[insert.end():])
        text = content.decode()
        if text.startswith("SYSTEM SYNC REPLICA"):
            return self._sync(server, settings, text)
        if DDL.match(text):
            return self._change(server, settings, text)
        if self.kind is Kind.CLOUD and settings.get("select_sequential_consistency") == "1":
            self._fetch(server)
        return send(server, settings, self._disguised(text).encode())

    def _disguised(self, query: str) -> str:
        """Has the system tables show what is being played."""
        clusters = [CLUSTER, *self.databases, *["default"] * (self.kind is Kind.CLOUD)]
        replicated = f"has([{', '.join(map(literal, ['', *self.databases]))}], name)"
        tables = {
            "clusters": f"arrayJoin([{', '.join(map(literal, clusters))}]) AS cluster, "
                        f"{int(self.internal_replication)} AS internal_replication, "
                        "* EXCEPT (cluster, internal_replication) "
                        f"FROM (SELECT * FROM system.clusters WHERE cluster = '{CLUSTER}')",
            "databases": f"name, if({replicated}, 'Replicated', 'Atomic') AS engine, "
                         "'Replicated(''/db/' || name || '/'', ''{shard}'', ''{replica}'')' "
                         "AS engine_full FROM system.databases"}
        if self.kind is Kind.CLOUD:
            tables["settings"] = ("* REPLACE (if(name = 'cloud_mode', '1', value) AS value) "
                                  "FROM system.settings")
            tables["merge_tree_settings"] = ("* REPLACE (1 AS readonly) "
                                             "FROM system.merge_tree_settings")
        query = re.sub(r"clusterAllReplicas\('[^']*'", f"clusterAllReplicas('{CLUSTER}'", query)
        return re.sub(rf"FROM system\.({'|'.join(tables)})\b",
                      lambda name: f"FROM (SELECT {tables[name[1]]})", query)

    def _is_behind(self, server: ClickHouse) -> bool:
        return not server.process.running or bool(self._missed[server])

    def _fetch(self, server: ClickHouse) -> None:
        with self._turn:
            while self._unfetched[server]:
                self._unfetched[server].pop(0)()

    def _wait(self, settings: Settings, name: str, default: float, unit: float = 1) -> None:
        self._closed.wait(float(settings.get(name, default)) * unit)

    def _await_hosts(self, settings: Settings, on_cluster: bool) -> Reply:
        spares = (settings.get("distributed_ddl_output_mode", "").endswith("only_active")
                  and not (on_cluster and self.waits_for_all_hosts))
        late = [server for server in self.servers
                if self._is_behind(server) and (server.process.running or not spares)]
        if not late:
            return Reply()
        self._wait(settings, "distributed_ddl_task_timeout", 180)
        return Reply.error(159, f"Distributed DDL task /ddl/query-1 is not finished on {len(late)} "
                                f"of {len(self.servers)} hosts (0 of them are currently executing "
                                "the task, 0 are inactive)")

    def _sync(self, server: ClickHouse, settings: Settings, text: str) -> Reply:
        on_cluster = bool(ON_CLUSTER.search(text))
        for each in self.servers if on_cluster else [server]:
            if not self._is_behind(each):
                self._fetch(each)
        return self._await_hosts(settings, True) if on_cluster else Reply()

    def _as_plain(self, text: str, in_replicated: bool) -> str | Reply:
        """The statement for a server without replication; or the real one's refusal."""
        if made := NEW_DATABASE.match(text):
            if made[2] and made[1] not in self.databases:
                self.databases.append(made[1])
            return made[0].removesuffix(made[2] or "")
        if in_replicated and text.startswith("EXCHANGE") and text.count(" AND ") > 1:
            return Reply.error(48, "Database is Replicated, it does not support renaming of "
                                   "multiple tables in single query")
        table = re.match(r"CREATE TABLE IF NOT EXISTS `[^`]*`\.`([^`]*)`", text)
        engine = REPLICATED_ENGINE.search(text)
        if not table or not (engine or self.kind is Kind.CLOUD):
            return text
        if self.kind is Kind.CLOUD and "fsync" in text:
            return Reply.error(452, "Setting fsync_after_insert should not be changed")
        if engine and engine[1]:
            if in_replicated:
                return Reply.error(36, "It's not allowed to specify explicit zookeeper_path and "
                                       "replica_name in Replicated database")
            self.keeper_paths.setdefault(table[1], []).append(engine[1])
        # Tables with one Keeper path are replicas of each other.
        identity = str(uuid.uuid5(uuid.NAMESPACE_URL, engine[1]) if engine and engine[1]
                       else uuid.uuid4())
        self._replicated_tables.add(identity)
        return (f"{table[0]} UUID '{identity}'"
                + REPLICATED_ENGINE.sub("ReplacingMergeTree(", text[table.end():]))

    def _change(self, server: ClickHouse, settings: Settings, text: str) -> Reply:
        on_cluster = bool(ON_CLUSTER.search(text))
        in_replicated = self.kind is Kind.CLOUD or any(
            f"`{name}`." in text for name in self.databases)
        everywhere = on_cluster or in_replicated
        with self._turn:
            plain = self._as_plain(ON_CLUSTER.sub("", text), in_replicated)
            if isinstance(plain, Reply):
                return plain
            for each in self.servers if everywhere else [server]:
                step = partial(send, each, settings, plain.encode())
                if everywhere and self._is_behind(each):
                    self._missed[each].append(step)
                    continue
                # A replica mutates a part only once it has it.
                if text.startswith(("ALTER", "DELETE")):
                    self._fetch(each)
                if (reply := step()).status != 200:
                    return reply
        if (text.startswith("ALTER") and settings.get("alter_sync") in ("2", "3")
                and self.up() != self.servers):
            self._wait(settings, "replication_wait_for_inactive_replica_timeout", 120)
            return Reply.error(341, "Timeout exceeded while waiting for replicas")
        return self._await_hosts(settings, on_cluster) if everywhere else Reply()

    @staticmethod
    def _name_of(server: ClickHouse, identity: str) -> str | None:
        found = server.rows(f"SELECT database, name FROM system.tables WHERE uuid = '{identity}'")
        return quote(*found[0]) if found else None

    def _copy(self, server: ClickHouse, settings: Settings, identity: str, rest: bytes) -> None:
        if name := self._name_of(server, identity):
            send(server, settings, f"INSERT INTO {name}".encode() + rest)

    @staticmethod
    def _as_stored(server: ClickHouse, table: tuple[str, str], began: int, rest: bytes) -> bytes:
        """The insert with the times that its server filled in, since replicas fetch parts."""
        if not server.rows("SELECT 1 FROM system.columns WHERE (database, table, name) = "
                           f"({literal(table[0])}, {literal(table[1])}, '_synced_at')"):
            return rest
        rows = send(server, {}, f"SELECT * FROM {quote(*table)} WHERE toUnixTimestamp64Micro("
                                f"_synced_at) >= {began} FORMAT Native".encode())
        assert rows.status == 200, rows.body
        return b" FORMAT Native\n" + rows.body

    def _insert(self, server: ClickHouse, settings: Settings, table: tuple[str, str],
                rest: bytes) -> Reply:
        asked = "0" if self.kind is Kind.CLOUD else settings.get("insert_quorum", "0")
        quorum = len(self.servers) // 2 + 1 if asked == "auto" else int(asked)
        with self._turn:
            identities = server.rows("SELECT toString(uuid) FROM system.tables WHERE (database, "
                                     f"name) = ({literal(table[0])}, {literal(table[1])})")
            identity = identities[0][0] if identities else ""
            replicated = identity in self._replicated_tables
            if replicated and sum(bool(self._name_of(s, identity)) for s in self.up()) < quorum:
                return Reply.error(285, "Number of alive replicas is less than requested quorum")
            began = time.time_ns() // 1000
            reply = send(server, settings, f"INSERT INTO {quote(*table)}".encode() + rest)
            if reply.status != 200 or not replicated:
                return reply
            rest = self._as_stored(server, table, began, rest)
            holders = 1
            for each in set(self.servers) - {server}:
                copy = partial(self._copy, each, settings, identity, rest)
                if self._is_behind(each):
                    self._missed[each].append(copy)
                elif each in self.lagging:
                    self._unfetched[each].append(copy)
                else:
                    copy()
                    holders += 1
        # Only another replica's fetch ends the wait for a quorum, and "auto" always has one.
        if holders < quorum or (asked == "auto" and holders == 1):
            self._wait(settings, "insert_quorum_timeout", 600_000, unit=0.001)
            return Reply.error(319, "Unknown quorum status. The data was inserted in the local "
                                    "replica but we could not verify quorum")
        return reply
