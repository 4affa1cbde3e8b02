"""One table or view, and the rules by which changes to its rows are applied and shown."""

import collections
import uuid

from . import values
from .interval import Interval

# How long streamed rows can stay in the write-optimized storage, in seconds.
_BUFFERED = 90 * 60


class Table:
    """Callers hold the store's lock."""

    def __init__(self, path, control, visible_at):
        self.path = path
        self._control = control
        self.resource = {}
        self.columns = []
        self.key = []
        self.partitioned_by = None  # A column's position.
        self.bindings, self.policy_etag = [], "ACAB"
        self.row_policies = {}
        # When appends learn of the table, and of each later set of columns.
        self.visible_at = visible_at
        self.history = []
        self.dropped = []  # The names of dropped columns, in order.
        self.under_cdc = False
        self.sections = None  # How many its sequence numbers have.
        self.version = uuid.uuid4()  # Changes with the rows.
        # By key: the sequence number, the row (None once deleted) and the time of the change.
        self._entries = {}
        self._appended = []  # The rows of a table that is not under CDC.
        # The changes that the baseline lacks: their time, their key, and the entry before them.
        self._pending = collections.deque()
        self._created = self._applied = control.now()
        self._streamed = None

    @property
    def query(self):
        return self.resource.get("view", {}).get("query")

    @property
    def fields(self):
        return self.resource["schema"]["fields"]

    @property
    def staleness(self):
        return Interval.parse(self.resource.get("maxStaleness", "0-0 0 0:0:0")).length / 1e6

    @property
    def is_buffering(self):
        return self._streamed is not None and self._control.now() - self._streamed < _BUFFERED

    def columns_known_to_appends(self):
        now = self._control.now()
        return [columns for since, columns in self.history if since <= now][-1]

    def apply(self, changes):
        """The larger sequence number wins, and on a tie the later arrival."""
        entries, now, settings = self._entries, self._control.now(), self._control.settings
        for key, sequence, row in changes:
            old = entries.get(key)
            if old is None or sequence >= old[0] or (
                    old[1] is None and now - old[2] > settings.delete_memory):
                entries[key] = (sequence, row, now)
                if settings.stale_reads:
                    self._pending.append((now, key, old))
        self.under_cdc, self._streamed, self.version = True, now, uuid.uuid4()

    def append(self, rows):
        self._appended += rows
        self._streamed, self.version = self._control.now(), uuid.uuid4()

    def rewrite(self, rows):
        self._appended, self.version = rows, uuid.uuid4()

    def drop_values(self, at):
        def without(row):
            return row and row[:at] + row[at + 1:]

        def shortened(entry):
            return entry and (entry[0], without(entry[1]), entry[2])
        self._entries = {key: shortened(entry) for key, entry in self._entries.items()}
        self._pending = collections.deque(
            (time, key, shortened(old)) for time, key, old in self._pending)
        self.rewrite([without(row) for row in self._appended])
        self.history = [(since, without(columns)) for since, columns in self.history]
        self.dropped.append(self.columns[at].name)
        self.columns = without(self.columns)

    def catch_up(self):
        """Applies changes in the background, as late as max_staleness allows. Returns the time."""
        settings, now = self._control.settings, self._control.now()
        if settings.background_apply and self.staleness:
            self._applied = max(self._applied, now - self.staleness * settings.stale_reads)
        while self._pending and (self._pending[0][0] < self._applied or not settings.stale_reads):
            self._pending.popleft()
            self.version = uuid.uuid4()
        return now

    def watermark(self):
        self.catch_up()
        return self._applied if self.under_cdc and self._applied > self._created else None

    def needs_merge(self):
        """Whether a query has to merge the pending changes into the baseline."""
        now = self.catch_up()
        if not self._control.settings.stale_reads:
            return self.under_cdc and not self.staleness
        return bool(self._pending) and (
            not self.staleness or self._applied < now - self.staleness)

    def rows(self, merged=True):
        entries = self._entries
        if self._pending and not merged:
            entries = entries | {key: old for _, key, old in reversed(self._pending)}
        return self._widened(self._appended + [
            entry[1] for entry in entries.values() if entry and entry[1] is not None])

    def _widened(self, rows):
        blank = [() if values.element_type(column.type) else None for column in self.columns]
        width = len(blank)
        return [row if len(row) == width else row + blank[len(row):] for row in rows]

    def sizes(self, rows):
        """The logical bytes of each column."""
        scale = self._control.settings.bytes_scale
        return [scale * values.size(column.type, cells) for column, cells in
                zip(self.columns, zip(*rows) if rows else [()] * len(self.columns))]

    def described(self):
        """The resource, with the figures that the service adds."""
        if self.query is not None:
            return self.resource
        self.catch_up()
        rows, scale = self.rows(merged=False), self._control.settings.rows_scale
        figures = {"numRows": str(scale * len(rows)), "numBytes": str(sum(self.sizes(rows)))}
        if self._pending:
            waiting = [self._entries[key][1] or [] for _, key, _ in self._pending]
            figures["streamingBuffer"] = {
                "estimatedRows": str(scale * len(waiting)),
                "estimatedBytes": str(sum(self.sizes(self._widened(waiting)))),
                "oldestEntryTime": str(int(self._pending[0][0] * 1000))}
        return {**self.resource, **figures}
