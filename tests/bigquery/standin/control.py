"""What tests steer and observe: settings, injected faults and counters."""

import collections
import dataclasses
import threading


@dataclasses.dataclass
class Settings:
    """Times are in seconds."""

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
    incomplete_polls: int = 0  # How often a query answers that it has not finished.
    watched_column: str = ""  # Its values are recorded with the time of their acknowledgement.
    failing_query: str = ""  # A query with this text fails as a job, in a 200 reply.
    refused_text: str = ""  # A STRING value that makes its row an error.


@dataclasses.dataclass
class Fault:
    """Strikes the requests whose table or path contains `match`; client.py lists the actions."""

    on: str
    action: str
    match: str = ""
    skip: int = 0
    times: int = 1
    code: str = "UNAVAILABLE"
    status: int = 503
    reason: str = "backendError"


class Control:
    def __init__(self):
        self.settings = Settings()
        self.acknowledgements = []
        self._lock = threading.Lock()
        self._counters = collections.Counter()
        self._faults = []
        self._cleared = threading.Event()

    def configure(self, changes):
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

    def counters(self):
        with self._lock:
            return dict(self._counters)
