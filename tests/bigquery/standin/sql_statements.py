"""Checks a job's statement, and gives the function that runs it."""

import functools
import re
from typing import Callable, NamedTuple

from . import row_policies, schema, sql_parser, values
from .errors import invalid_query
from .table import Table


class Prepared(NamedTuple):
    run: Callable  # Returns a query's rows, the number of rows that DML has changed, or None.
    columns: list = ()


def prepare(session, text):
    statement = sql_parser.parse(text)
    prepared = _KINDS[type(statement)](session, statement)
    session.usage.check(session.store.access, session.member)
    session.usage.cacheable &= isinstance(statement, sql_parser.Query)
    session.record("statement", text, prepared.columns)
    return prepared


def _query(session, statement):
    relation = session.whole(statement)

    def run():
        rows = relation.rows()
        arrays = [at for at, column in enumerate(relation.columns)
                  if values.element_type(column.type)]
        if any(None in (row[at] or ()) for at in arrays for row in rows):
            raise invalid_query("Array cannot have a null element")
        return rows
    return Prepared(run, relation.described())


def _workspace(session):
    if session.workspace is None:
        raise invalid_query("This statement needs a script or a session")
    return session.workspace


def _temporary_table(session, statement):
    """Its rows are no result, so their size has no limit."""
    tables, (*prefix, name) = _workspace(session).tables, statement.table
    query = _query(session, statement.query)
    if prefix not in ([], ["_SESSION"]) or (name in tables and not statement.replaces):
        raise invalid_query(f"The temporary table {name} exists, or its name is qualified")
    if any(re.fullmatch(r"f\d+_", column.name) for column in query.columns):
        raise invalid_query("CREATE TABLE columns must be named")
    schema.check_column_names(column.name for column in query.columns)
    schema.key_positions(query.columns, statement.clustering, 4, "Clustering",
                         values.CLUSTERING_TYPES)
    table = Table((None, "_SESSION", name), session.store.control, 0)
    table.columns = query.columns
    table.resource = {"etag": name, "schema": {
        "fields": [values.field_resource(*column) for column in query.columns]}}
    # A NULL array is stored as an empty one.
    blank = [() if values.element_type(column.type) else None for column in query.columns]

    def run():
        table.rewrite([[empty if value is None else value for value, empty in zip(row, blank)]
                       for row in query.run()])
        tables[name] = table
    return Prepared(run)


def _session_end(session, _):
    workspace = _workspace(session)

    def run():
        workspace.tables, workspace.has_ended = {}, True
        session.store.control.count("sessions_ended")
    return Prepared(run)


def _mutation(session, statement):
    """Rows that came through the Storage Write API can be changed at once, unless under CDC."""
    for permission in ("tables.getData", "tables.updateData"):
        table = session.store.table(session.path(statement.table, permission))
    if table.under_cdc:
        raise invalid_query("Mutating DML is not supported on a table with active CDC")
    if table.query is not None or statement.where is None:
        raise invalid_query("The stand-in runs only a DELETE or an UPDATE, and on a table")
    row_policies.require_every_row(table, session.member)
    rows, scope = session.usage.open(table), session.scope_of(table, statement.alias)
    chosen = scope.condition(statement.where)
    places = {column.name.lower(): at for at, column in enumerate(table.columns)}
    setters = {}
    for name, node in statement.assignments or ():
        at = places.pop(name.lower(), None)
        if at is None:
            raise invalid_query(f"UPDATE names {name} twice, or the table lacks it")
        setters[at] = scope.coerced(node, table.columns[at].type)
    for _, at in (read for read in session.usage.reads if read[0] is table):
        if session.store.access.sight(session.member, table.fields[at]) == "masked":
            raise invalid_query(f"DML cannot read the masked column {table.columns[at].name}")

    def updated(row):
        return [setters[at](row) if at in setters else value for at, value in enumerate(row)]

    def run():
        marked = [(chosen(row), row) for row in rows()]
        table.rewrite([updated(row) if hit else row for hit, row in marked if setters or not hit])
        session.store.control.count("mutations")
        return sum(bool(hit) for hit, _ in marked)
    return Prepared(run)


def _alteration(session, statement):
    store, member = session.store, session.member
    path = session.path(statement.table, "tables.update")
    if statement.optional and store.find(path) is None:
        return Prepared(lambda: None)
    store.table(path)

    def run():
        if statement.dropped:
            store.drop_columns(member, path, statement.dropped)
        else:
            store.patch_table(member, path,
                              {"maxStaleness": statement.staleness and str(statement.staleness)})
    return Prepared(run)


def _new_policy(session, statement):
    path = session.path(statement.table, "tables.getData")
    exists = statement.name in session.store.table(path).row_policies

    def run():
        if not (exists and statement.optional):
            row_policies.put(session, path, statement.name, statement.predicate,
                             statement.grantees, exists and statement.replaces)
    return Prepared(run)


def _dropped_policy(session, statement):
    path = session.path(statement.table, "rowAccessPolicies.delete")
    present = list(session.store.table(path).row_policies)
    if statement.optional and statement.name not in present:
        return Prepared(lambda: None)
    return Prepared(functools.partial(
        row_policies.delete, session, path, [statement.name] if statement.name else present,
        may_be_last=not statement.name))


_KINDS = {sql_parser.Query: _query, sql_parser.Mutation: _mutation,
          sql_parser.Alteration: _alteration, sql_parser.NewPolicy: _new_policy,
          sql_parser.DroppedPolicy: _dropped_policy, sql_parser.TemporaryTable: _temporary_table,
          sql_parser.SessionEnd: _session_end}
