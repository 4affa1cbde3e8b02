"""What one statement reads, and what that costs. A read is a table and a column's position."""

import contextlib
import math

from .errors import denied, invalid_query

_MIB = 2**20
_MINIMUM = 10 * _MIB


class Usage:
    def __init__(self):
        self.versions = []  # Of everything that the result depends on.
        self.cacheable = True
        self.catalog_views = 0
        # By table: whether it is merged, and its rows. A statement sees one state of each.
        self._states = {}
        self._collectors = [set()]

    @property
    def reads(self):
        return self._collectors[0]

    @contextlib.contextmanager
    def collecting(self):
        """Keeps the reads within apart, since they count only if their expression is used."""
        self._collectors.append(set())
        try:
            yield self._collectors[-1]
        finally:
            self._collectors.pop()

    def add(self, reads):
        self._collectors[-1] |= reads

    def open(self, table):
        """Returns the function that gives the table's rows."""
        if table not in self._states:
            self._states[table] = (table.needs_merge(), [])
            self.versions += [table.resource["etag"], table.version]
            self.cacheable &= not table.is_buffering and not table.row_policies
        return lambda: self._rows(table)

    def _rows(self, table):
        merged, found = self._states[table]
        if not found:
            found.append(table.rows(merged))
        return found[0]

    @property
    def merged(self):
        return any(merged for merged, _ in self._states.values())

    @property
    def meets_row_policies(self):
        return any(table.row_policies for table in self._states)

    def check(self, access, member):
        for table, at in self.reads:
            if access.sight(member, table.fields[at]) is None:
                raise denied("BigQuery BigQuery: User has neither fine-grained reader nor masked "
                             "get permission to get data protected by a policy on column "
                             f"{'.'.join(table.path)}.{table.columns[at].name}.")
        for table, (merged, _) in self._states.items():
            if table.resource.get("requirePartitionFilter") and (
                    merged or (table, table.partitioned_by) not in self.reads):
                raise invalid_query(f"Cannot query over table {table.path[2]} without a filter "
                                    "that can be used for partition elimination")

    def columns(self):
        return {".".join(table.path[1:]): [column.name for at, column in enumerate(table.columns)
                                           if (table, at) in self.reads] for table in self._states}

    def cost(self):
        """The bytes that are processed, and those that are billed. Nothing is ever pruned."""
        processed = sum(size for table, (merged, _) in self._states.items()
                        for at, size in enumerate(table.sizes(self._rows(table)))
                        if merged or (table, at) in self.reads)
        least = _MINIMUM * ((len(self._states) if processed else 0) + self.catalog_views)
        return processed, max(math.ceil(processed / _MIB) * _MIB, least)
