"""Runs queries against the store.

It evaluates no more than it must, as the service may: a join with no rows on its left never reads
its right. So a query that counts on ERROR being reached has to make sure of that.
"""

import collections
import copy
import dataclasses
import random
from typing import Callable, NamedTuple

from . import access, information_schema, row_policies, sql_parser, values
from .errors import invalid_query, not_found
from .schema import Column
from .sql_expressions import (Expression, Field, GroupScope, Scope, WindowScope, cast, ordered,
                              sort_rows, supertype)
from .usage import Usage


class Relation(NamedTuple):
    """What decides on its rows has been added to the usage; a column is added when it is used."""

    columns: list  # Of Field.
    rows: Callable

    def described(self):
        return [Column(field.name, field.type) for field in self.columns]


class Part(NamedTuple):
    """One SELECT. Its items past the first `width` are only for sorting."""

    names: list
    width: int
    items: list
    reads: list  # Those of each item.
    inputs: Callable


class Holder(NamedTuple):
    """The view or the routine whose query is being read."""

    kind: str
    path: tuple
    is_vouched_for: bool  # It was reached through an authorization on its own dataset.


@dataclasses.dataclass
class Workspace:
    """What BigQuery calls a session: the temporary tables that one member's statements share."""

    member: str
    tables: dict = dataclasses.field(default_factory=dict)
    has_ended: bool = False


class Session:
    """One statement by one member, in one location. A view has no default project."""

    def __init__(self, store, member, project, location, workspace=None):
        self.store, self.member, self.location, self.workspace = store, member, location, workspace
        self.usage = Usage()
        self.parameters = {}  # A table function's, by their paths.
        # The functions whose values differ between runs, which are therefore not cached.
        now = int(store.control.now() * 1e6)
        self.circumstances = {"CURRENT_TIMESTAMP": ("TIMESTAMP", lambda row: now),
                              "SESSION_USER": ("STRING", lambda row: access.email(member)),
                              "RAND": ("FLOAT64", lambda row: random.random())}
        self._project = project
        self._holder = None
        self._depth = 0

    def record(self, kind, text, columns, arguments=()):
        """With the relations that it may name. A name is a list of identifiers."""
        if not self.store.control.settings.records_sql:
            return
        temporary = [{"name": table.path[1:], "columns": [column[:2] for column in table.columns]}
                     for table in (self.workspace.tables.values() if self.workspace else ())]
        self.store.control.logs["sql"].append({
            "kind": kind, "sql": text, "member": self.member, "arguments": arguments,
            "columns": [column[:2] for column in columns],
            "catalog": self.store.named_in(text) + temporary + information_schema.named_in(text)})

    def scope_of(self, table, alias=None):
        return Scope(_fields(_stored_fields(table), alias), self)

    def whole(self, query):
        """A query of which every column is used."""
        relation = self.query(query)
        for column in relation.columns:
            self.usage.add(column.reads)
        return relation

    def query(self, query):
        if not isinstance(query, sql_parser.Query):
            raise invalid_query("Expected a query")
        # A single SELECT can be sorted by columns that it does not give.
        wanted = [name for name, _ in query.order_by if isinstance(name, str)]
        parts = [self._select(select, wanted if len(query.selects) == 1 else [])
                 for select in query.selects]
        width = parts[0].width
        if len({part.width for part in parts}) > 1:
            raise invalid_query("Queries in UNION ALL have mismatched column count")
        types = [supertype(item.type for item in items) or "INT64"
                 for items in zip(*(part.items for part in parts))]
        reads = [frozenset().union(*each) for each in zip(*(part.reads for part in parts))]
        columns = [Field(None, *each) for each in zip(parts[0].names, types, reads)]
        branches = [([cast(*pair).evaluate for pair in zip(part.items, types)], part.inputs)
                    for part in parts]
        order = [(self._sort_key(columns, name).evaluate, descending)
                 for name, descending in query.order_by]

        def rows():
            if query.limit == 0:
                return []
            found = [[get(row) for get in getters]
                     for getters, inputs in branches for row in inputs()]
            return [row[:width] for row in sort_rows(found, order)[:query.limit]]
        return Relation(columns[:width], rows)

    def _sort_key(self, columns, name):
        if isinstance(name, int):
            self.usage.add(columns[name - 1].reads)
            return ordered(Expression(columns[name - 1].type, lambda row: row[name - 1]))
        return ordered(Scope(columns, self).compile(("column", (name,))))

    def _qualified(self, name):
        path = (self._project, *name) if len(name) == 2 else name
        if len(path) != 3 or path[0] is None:
            raise invalid_query(f"Table {'.'.join(name)} must be qualified")
        return path

    def _enter(self, dataset):
        location = self.store.dataset(dataset)["location"]
        self.location = self.location or location
        if location.lower() != self.location.lower():
            raise not_found(f"Dataset {':'.join(dataset)} was not found in {self.location}")

    def _is_vouched_for(self, path):
        holder = self._holder
        return holder is not None and (
            self.store.access.authorizes(path[:2], holder.kind, holder.path)
            or (holder.is_vouched_for and holder.path[:2] == path[:2]))

    def path(self, name, permission):
        path = self._qualified(name)
        if not self._is_vouched_for(path):
            self.store.access.require(self.member, permission, path)
        self._enter(path[:2])
        return path

    def stored_query(self, text, parameters, holder=None):
        """That of a view or a table function."""
        if self._depth == 16:
            raise invalid_query("Too many levels of views")
        inner = copy.copy(self)
        inner.parameters, inner._holder, inner._depth = parameters, holder, self._depth + 1
        return inner.query(sql_parser.parse(text))

    def _relation(self, node):
        if node[0] == "subquery":
            return self.query(node[1])
        if node[0] == "function":
            path = self.path(node[1], "routines.get")
            routine = self.store.routine(path)
            self.usage.versions.append(routine["etag"])
            return self.stored_query(routine["definitionBody"], self._arguments(routine, node[2]),
                                     Holder("routine", path, self._is_vouched_for(path)))
        if node[1][0] == "_SESSION" and self.workspace and self._holder is None:
            if node[1][-1] not in self.workspace.tables:
                raise not_found(f"Table {'.'.join(node[1])}")
            return self._stored_rows(self.workspace.tables[node[1][-1]])
        if node[1][1:2] == ("INFORMATION_SCHEMA",):
            return self._catalog_view(self._qualified((*node[1][0].rsplit(".", 1), node[1][2])))
        table = self.store.table(self.path(node[1], "tables.getData"))
        if table.query is None:
            return self._stored_rows(table)
        self.usage.versions.append(table.resource["etag"])
        return self.stored_query(table.query, {},
                                 Holder("view", table.path, self._is_vouched_for(table.path)))

    def _catalog_view(self, path):
        columns, rows = information_schema.read(self.store, self.member, path[:2], path[2])
        self._enter(path[:2])
        self.usage.cacheable = False
        self.usage.catalog_views += 1
        return Relation([Field(None, *column) for column in columns], lambda: rows)

    def _stored_rows(self, table):
        """Policies bind the member, whichever view the table is read through."""
        stored = self.usage.open(table)
        # A row policy may read columns that the member may not.
        with self.usage.collecting():
            filters = [self.scope_of(table).condition(node)
                       for node in row_policies.filters(table, self.member)]
        masked = {at: () if values.element_type(table.columns[at].type) else None
                  for at, field in enumerate(table.fields)
                  if self.store.access.sight(self.member, field) == "masked"}
        self.usage.versions.append(masked)

        def rows():
            found = stored()
            if table.row_policies:
                found = [row for row in found if any(allows(row) for allows in filters)]
            if masked:
                found = [[masked.get(*cell) for cell in enumerate(row)] for row in found]
            return found
        return Relation(_stored_fields(table), rows)

    def _arguments(self, routine, nodes):
        types = _parameter_types(routine)
        if len(nodes) != len(types):
            raise invalid_query("No matching signature for the table function")
        return {path: Expression(type_name, Scope([], self).coerced(node, type_name))
                for (path, type_name), node in zip(types.items(), nodes)}

    def _join(self, left, source):
        """Both sides' columns are Fields."""
        if source.node[0] == "unnest":
            array = Scope(left.columns, self).compile(source.node[1])
            if not values.element_type(array.type or ""):
                raise invalid_query(f"UNNEST is not defined for {array.type}")
            element = Field(None, source.alias or "f0_", values.element_type(array.type))
            return Relation([*left.columns, element], lambda: [
                [*row, item] for row in left.rows() for item in array.evaluate(row) or ()])
        if source.alias and any(field.table == source.alias for field in left.columns):
            raise invalid_query(f"Duplicate table alias {source.alias} in the same FROM clause")
        right = self._relation(source.node)
        fields = left.columns + _fields(right.columns, source.alias)
        if not left.columns:
            return Relation(fields, right.rows)
        matches = source.outer_on and Scope(fields, self).condition(source.outer_on)

        def rows():
            found, ours = [], left.rows()
            theirs = right.rows() if ours else []
            for row in ours:
                pairs = [row + other for other in theirs]
                if matches:
                    pairs = list(filter(matches, pairs)) or [row + [None] * len(right.columns)]
                found += pairs
            return found
        return Relation(fields, rows)

    def _select(self, select, sorted_by):
        source = Relation([], lambda: [[]])
        for each in select.sources:
            source = self._join(source, each)
        fields = source.columns
        items = [pair for item in select.items for pair in _expanded(item, fields)]
        names = [alias or (node[1][-1] if node[0] == "column" else f"f{index}_")
                 for index, (node, alias) in enumerate(items)]
        width = len(names)
        names += [name for name in sorted_by if name.lower() not in map(str.lower, names)]
        nodes = [node for node, _ in items] + [("column", (name,)) for name in names[width:]]
        scope, windows = Scope(fields, self), WindowScope(fields, self)
        keep = scope.condition(select.where) if select.where else lambda row: True
        qualifies = windows.condition(select.qualify) if select.qualify else lambda row: True

        def rows():
            return list(filter(qualifies, windows.with_windows(list(filter(keep, source.rows())))))
        if not select.group_by and not _aggregates(nodes):
            return Part(names, width, *self._items(windows, nodes), rows)
        keys = [ordered(scope.compile(node)) for node in select.group_by]
        groups = GroupScope(fields, self, select.group_by)
        return Part(names, width, *self._items(groups, nodes), lambda: _groups(rows(), keys))

    def _items(self, scope, nodes):
        items, reads = [], []
        for node in nodes:
            with self.usage.collecting() as found:
                items.append(scope.compile(node))
            reads.append(found)
        return items, reads


def _stored_fields(table):
    return [Field(None, column.name, column.type, frozenset([(table, at)]))
            for at, column in enumerate(table.columns)]


def _fields(columns, table):
    return [column._replace(table=table) for column in columns]


def _expanded(item, fields):
    if item[0][0] != "star":
        return [item]
    _, table, left_out = item[0]
    chosen = [(("field", at), field.name) for at, field in enumerate(fields)
              if table in (None, field.table)]
    kept = [pair for pair in chosen if pair[1].lower() not in map(str.lower, left_out)]
    if not kept or len(kept) != len(chosen) - len(left_out):
        raise invalid_query("SELECT * has no columns, or lacks one that EXCEPT names")
    return kept


def _aggregates(node):
    """Whether there is an aggregate in it, other than in a subquery."""
    if not isinstance(node, (tuple, list)) or isinstance(node, sql_parser.Query) or not node:
        return False
    return node[0] == "aggregate" or (node[0] not in ("literal", "column")
                                      and any(map(_aggregates, node)))


def _parameter_types(routine):
    return {(argument["name"],): argument["dataType"]["typeKind"]
            for argument in routine.get("arguments", [])}


def _groups(rows, keys: list[Expression]):
    if not keys:
        return [rows]
    groups = collections.defaultdict(list)
    for row in rows:
        groups[tuple(key.evaluate(row) for key in keys)].append(row)
    return groups.values()


def describe_view(store, member, path, text, routine=None):
    """The columns of a view or a table function, whose maker must be able to read its tables."""
    parameters = {name: Expression(type_name, None)
                  for name, type_name in _parameter_types(routine or {}).items()}
    session = Session(store, member, None, store.dataset(path[:2])["location"])
    columns = session.stored_query(text, parameters).described()
    session.record("function" if routine else "view", text, columns,
                   (routine or {}).get("arguments", []))
    return columns
