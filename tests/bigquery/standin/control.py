"""What tests steer and observe: settings, the clock, injected faults and records."""

import collections
import contextlib
import dataclasses
import threading
import time


@dataclasses.dataclass
class Settings:
    """Times are in seconds: real ones for replies, tokens and calls, and else the clock's."""

    clock_speed: float = 1
    reply_delay: float = 0  # Added to every REST and gRPC reply.
    schema_delay: float = 0  # Until appends know of an added column.
    create_delay: float = 0  # Until appends know of a new table.
    recreate_delay: float = 60  # The same, where a dropped table had that name.
    token_lifetime: int = 3600
    idle_timeout: float = 600
    delete_memory: float = 2 * 86400
    rate_window: float = 10  # The time in which one table may be changed five times.
    daily_modifications: int = 1500
    page_rows: int = 50_000
    page_items: int = 1000  # The most tables or policies in one page of a list.
    incomplete_polls: int = 0  # How often a query answers that it has not finished.
    stale_reads: bool = False  # A query sees rows as old as max_staleness allows.
    background_apply: bool = True  # Without it, the watermark stands still.
    call_bandwidth: float = 0  # Bytes a second for each AppendRows call; 0 is no limit.
    call_quota: int = 5000  # How many of those calls may be open at once.
    result_limit: int = 10 * 10**9  # In logical bytes, though the service counts compressed ones.
    bytes_scale: int = 1  # These two let a small table pass for a large one in figures and bills.
    rows_scale: int = 1
    metadata_scopes: str = "https://www.googleapis.com/auth/cloud-platform"
    may_impersonate: bool = True
    records_sql: bool = False  # Keeps each statement, view and function, with the columns it met.
    watched_column: str = ""  # Its values are recorded with the time of their acknowledgement.
    failing_query: str = ""  # A query with this text fails as a job, in a 200 reply.
    refused_text: str = ""  # A STRING value that makes its row an error.


@dataclasses.dataclass
class Fault:
    """Strikes the requests whose table, path or SQL has `match`; client.py lists the actions."""

    on: str
    action: str
    match: str = ""
    skip: int = 0
    times: int = 1
    code: str = "UNAVAILABLE"
    status: int = 503
    reason: str = "backendError"
    message: str = "Injected fault"


class Control:
    def __init__(self):
        self.settings = Settings()
        self.logs = collections.defaultdict(list)
        self._clock = (time.time(), 0)  # A real time, and how far ahead the clock was then.
        self._lock = threading.Lock()
        self._counters = collections.Counter()
        self._inside = collections.Counter()
        self._faults = []
        self._cleared = threading.Event()

    def now(self):
        """In Unix seconds."""
        since, ahead = self._clock
        return since + ahead + (time.time() - since) * self.settings.clock_speed

    def advance(self, seconds):
        now, real = self.now(), time.time()
        self._clock = (real, now + seconds - real)

    def configure(self, changes):
        if "clock_speed" in changes:
            self.advance(0)
        self.settings = dataclasses.replace(self.settings, **changes)

    def inject(self, fault):
        with self._lock:
            self._faults.append(Fault(**fault))

    def clear_faults(self):
        with self._lock:
            self._faults.clear()
            self._cleared.set()
            self._cleared = threading.Event()

    def strike(self, on, subject):
        """The fault that this request meets, if any, and an event for the end of all faults."""
        with self._lock:
            for fault in self._faults:
                if fault.on != on or fault.match not in subject or fault.times == 0:
                    continue
                if fault.skip > 0:
                    fault.skip -= 1
                    continue
                fault.times -= 1
                self._counters["faults"] += 1
                return fault, self._cleared
            return None, self._cleared

    def count(self, name, amount=1):
        with self._lock:
            self._counters[name] += amount

    def peak(self, name, value):
        with self._lock:
            self._counters[name] = max(self._counters[name], value)

    @contextlib.contextmanager
    def gauge(self, peak, subject=None):
        """The counter `peak` gets the most that were inside at once for one subject."""
        with self._lock:
            self._inside[peak, subject] += 1
            inside = self._inside[peak, subject]
            self._counters[peak] = max(self._counters[peak], inside)
        try:
            yield inside
        finally:
            with self._lock:
                self._inside[peak, subject] -= 1

    def counters(self):
        with self._lock:
            return dict(self._counters)
