"""Datasets, tables, views and routines, and the permissions that it takes to change them."""

import collections
import threading
import uuid

from . import access, properties, schema, values
from .errors import Refusal, check_etag, duplicate, invalid, not_found, only_keys
from .interval import Interval
from .table import Table

_OUTPUT_ONLY = ("etag", "type", "creationTime", "lastModifiedTime", "numRows", "numBytes",
                "streamingBuffer")
_DATASET = ("access", "description", "friendlyName", "labels", "defaultTableExpirationMs",
            "defaultPartitionExpirationMs", "defaultCollation", "defaultEncryptionConfiguration",
            "maxTimeTravelHours", "storageBillingModel", "resourceTags")
_PATCHABLE = ("schema", "view", "description", "friendlyName", "labels", "resourceTags",
              "expirationTime", "maxStaleness", "clustering", "timePartitioning",
              "rangePartitioning", "requirePartitionFilter", "defaultCollation",
              "encryptionConfiguration")
_INSERTABLE = _PATCHABLE + ("tableReference", "tableConstraints")
_ROUTINE = ("routineReference", "routineType", "language", "arguments", "definitionBody",
            "description")

Routine = collections.namedtuple("Routine", "resource columns")


def _input(body, known, what):
    body = {key: value for key, value in body.items() if key not in _OUTPUT_ONLY}
    only_keys(body, known, what)
    return body


class Store:
    """Callers hold `lock`. A path is (project, dataset) or (project, dataset, table)."""

    def __init__(self, control, describe_view):
        self.lock = threading.RLock()
        self.control = control
        self._describe_view = describe_view
        self._datasets = {}
        self._tables = {}
        self._routines = {}
        self.access = access.Access(self._datasets, self._tables)
        self._dropped_at = {}
        # These follow a name, through drop and recreate.
        self._modifications = collections.defaultdict(list)
        self._inserts = []

    def catch_up(self):
        """Before a change of the settings, which must not reach into the past."""
        for table in self._tables.values():
            table.catch_up()

    def named_in(self, text):
        """The columns of every table, view and routine whose name a statement may hold."""
        def described(path, columns, **more):
            return {"name": [".".join(path)], "columns": [column[:2] for column in columns], **more}
        return [*(described(path, table.columns)
                  for path, table in self._tables.items() if path[2] in text),
                *(described(path, routine.columns, arguments=routine.resource.get("arguments", []))
                  for path, routine in self._routines.items() if path[2] in text)]

    def dataset(self, path):
        if path not in self._datasets:
            raise not_found(f"Dataset {':'.join(path)}")
        return self._datasets[path]

    def datasets(self, member, project):
        return [resource for path, resource in self._datasets.items()
                if path[0] == project and self.access.allows(member, "datasets.get", path)]

    def insert_dataset(self, member, project, body):
        self.access.require(member, "datasets.create", (project,))
        body = _input(body, ("datasetReference", "location", *_DATASET), "a dataset")
        name = body["datasetReference"]["datasetId"]
        schema.check_dataset_name(name)
        if (project, name) in self._datasets:
            raise duplicate(f"Dataset {project}:{name}")
        return self._define_dataset((project, name), {
            "location": "US", "access": access.default_entries(member), **body,
            "datasetReference": {"projectId": project, "datasetId": name}})

    def patch_dataset(self, member, path, body, etag):
        self.access.require(member, "datasets.update", path)
        check_etag(etag, self.dataset(path)["etag"])
        merged = properties.patched(self.dataset(path), _input(body, _DATASET, "a patch"))
        self._limit_rate(self._modifications["dataset", path], 5, 1, "dataset metadata update")
        return self._define_dataset(path, merged)

    def add_entry(self, path, entry):
        """For a test's setup, which no rate limit slows."""
        old = self.dataset(path)
        self._define_dataset(path, {**old, "access": [*old["access"], entry]})

    def _define_dataset(self, path, resource):
        properties.check_labels(resource.get("labels", {}))
        properties.check_collation(resource.get("defaultCollation", ""))
        if key := resource.get("defaultEncryptionConfiguration"):
            properties.check_encryption(key, resource["location"])
        entries = [access.checked_entry(entry) for entry in resource["access"]]
        if not any(entry.get("role") == "OWNER" for entry in entries):
            raise invalid("A dataset must have an owner")
        before = self._datasets.get(path, {}).get("access", [])
        for kind, named in filter(None, (access.authorized(entry) for entry in entries
                                         if entry not in before)):
            found = {"view": self.table, "routine": self.routine, "dataset": self.dataset}[kind](
                named)
            if (kind == "view" and found.query is None) or (
                    self.dataset(named[:2])["location"].lower() != resource["location"].lower()):
                raise invalid(f"{'.'.join(named)} is no {kind} in the dataset's location")
        self._datasets[path] = {**resource, "access": entries, "etag": uuid.uuid4().hex}
        self.access.forget_removed_entries()
        return self._datasets[path]

    def delete_dataset(self, member, path, with_contents):
        self.access.require(member, "datasets.delete", path)
        tables = self.tables(path)
        if tables and not with_contents:
            raise Refusal(400, "resourceInUse", f"Dataset {':'.join(path)} is still in use")
        for table in tables:
            self.delete_table(member, table.path)
        self._routines = {name: kept for name, kept in self._routines.items() if name[:2] != path}
        self.access.lapse("dataset", path)
        del self._datasets[path]

    def tables(self, dataset):
        self.dataset(dataset)
        return [table for path, table in sorted(self._tables.items()) if path[:2] == dataset]

    def find(self, path):
        return self._tables.get(path)

    def table(self, path):
        self.dataset(path[:2])
        if path not in self._tables:
            raise not_found(f"Table {path[0]}:{path[1]}.{path[2]}")
        return self._tables[path]

    def table_for(self, member, permission, path):
        self.access.require(member, permission, path)
        return self.table(path)

    def insert_table(self, member, dataset, body):
        self.access.require(member, "tables.create", dataset)
        settings, now = self.control.settings, self.control.now()
        body = properties.inherited(
            self.dataset(dataset), _input(body, _INSERTABLE, "a table"), now)
        reference = body["tableReference"]
        path = (*dataset, reference["tableId"])
        if (reference["projectId"], reference["datasetId"]) != dataset:
            raise invalid("The table reference does not match the address")
        schema.check_table_name(path[2])
        if path in self._tables:
            raise duplicate(f"Table {path[0]}:{path[1]}.{path[2]}")
        self._limit_rate(self._inserts, 10, 0.1, "tables.insert")
        visible_at = now + settings.create_delay
        if path in self._dropped_at:
            visible_at = max(visible_at, self._dropped_at[path] + settings.recreate_delay)
        table = Table(path, self.control, visible_at)
        self._define(member, table, {**body, "creationTime": str(int(now * 1000))})
        self._tables[path] = table
        return table

    def patch_table(self, member, path, body, etag=None):
        table = self.table_for(member, "tables.update", path)
        body = _input(body, _PATCHABLE, "a patch")
        if etag not in (None, table.resource["etag"]):
            self.control.count("stale_patches")
        check_etag(etag, table.resource["etag"])
        merged = properties.patched(table.resource, body)
        properties.check_fixed(table.resource, merged)
        if "view" in body and self.access.is_authorized("view", path):
            self.access.require(member, "datasets.update", path[:2])
        table.catch_up()
        self._define(member, table, merged, keeps_view="view" not in body)
        return table

    def drop_columns(self, member, path, names):
        """`names` tells for each column whether it may be missing."""
        table = self.table_for(member, "tables.update", path)
        places = {column.name.lower(): at for at, column in enumerate(table.columns)}
        for name, optional in names:
            if name.lower() not in places and not optional:
                raise ValueError(f"Column not found: {name}")
        dropped = {places[name.lower()] for name, _ in names if name.lower() in places}
        clustering = table.resource.get("clustering", {}).get("fields", [])
        if dropped & {*table.key, table.partitioned_by, *(places[c.lower()] for c in clustering)}:
            raise ValueError("Cannot drop a primary key, clustering or partitioning column")
        if table.query is not None or table.row_policies or len(dropped) == len(places):
            raise ValueError("Cannot drop every column, or one of a view or of a table that has "
                             "row access policies")
        self._count_modification(path)
        for at in sorted(dropped, reverse=True):
            table.drop_values(at)
        fields = [field for at, field in enumerate(table.fields) if at not in dropped]
        self._install(table, {**table.resource, "schema": {"fields": fields}}, table.columns)

    def delete_table(self, member, path):
        self.table_for(member, "tables.delete", path)
        del self._tables[path]
        self.access.lapse("view", path)
        self._dropped_at[path] = self.control.now()

    def routine(self, path):
        self.dataset(path[:2])
        if path not in self._routines:
            raise not_found(f"Routine {path[0]}:{path[1]}.{path[2]}")
        return self._routines[path].resource

    def insert_routine(self, member, dataset, body):
        self.access.require(member, "routines.create", dataset)
        path = (*dataset, body["routineReference"]["routineId"])
        if path in self._routines:
            raise duplicate(f"Routine {path[0]}:{path[1]}.{path[2]}")
        return self._define_routine(member, path, body)

    def update_routine(self, member, path, body, etag):
        self.access.require(member, "routines.update", path)
        check_etag(etag, self.routine(path)["etag"])
        return self._define_routine(member, path, body)

    def delete_routine(self, member, path):
        self.access.require(member, "routines.delete", path)
        self.routine(path)
        del self._routines[path]

    def _define_routine(self, member, path, body):
        only_keys(body, _ROUTINE, "a routine")
        schema.check_routine(path, body)
        columns = self._describe_view(self, member, path, body["definitionBody"], body)
        # The service's limit on functions is for their whole dataset.
        self._limit_rate(self._modifications[path[:2]], 5, 1, "routine update")
        self.control.count("modifications")
        self.access.lapse("routine", path)
        self._routines[path] = Routine({**body, "etag": uuid.uuid4().hex}, columns)
        return self._routines[path].resource

    def _define(self, member, table, resource, keeps_view=False):
        if len(resource.get("description", "")) > 16384:
            raise invalid("The description is too long")
        properties.check_labels(resource.get("labels", {}))
        if "view" in resource:
            columns = table.columns if keeps_view else (
                self._view_columns(member, table, resource["view"]))
            fields = [values.field_resource(*column) for column in columns]
        else:
            columns = schema.parse_columns(resource["schema"])
            fields = self._table_fields(table, resource, columns)
        resource = {**resource, "schema": {"fields": fields}}
        for permission in properties.permissions_needed(table.resource, resource):
            self.access.require(member, permission, table.path)
        self._positions(resource, columns)
        self._count_modification(table.path)
        self._install(table, resource, columns)
        delay = self.control.settings.schema_delay
        table.history.append((self.control.now() + delay if table.history else 0, columns))

    def _table_fields(self, table, resource, columns):
        schema.check_evolution(table.columns or columns, columns)
        Interval.parse(resource.get("maxStaleness", "0-0 0 0:0:0"))
        properties.check_collation(resource.get("defaultCollation", ""))
        if key := resource.get("encryptionConfiguration"):
            properties.check_encryption(key, self.dataset(table.path[:2])["location"])
        fields = list(properties.described_fields(
            columns, resource, table.fields if table.columns else []))
        for name in (name for field in fields for name in access.policy_names(field)):
            if name not in self.access.column_policies:
                raise not_found(f"Policy {name}")
        return fields

    def _positions(self, resource, columns):
        """Those of the key and of the partitioning column."""
        key = resource.get("tableConstraints", {}).get("primaryKey", {}).get("columns", [])
        properties.check_clustering(columns, resource)
        return (schema.key_positions(columns, key, 16, "The primary key", values.KEY_TYPES),
                properties.partition_position(columns, resource))

    def _install(self, table, resource, columns):
        table.key, table.partitioned_by = self._positions(resource, columns)
        table.columns = columns
        table.resource = {
            **resource, "etag": uuid.uuid4().hex, "type": "VIEW" if "view" in resource else "TABLE",
            "location": self.dataset(table.path[:2])["location"],
            "lastModifiedTime": str(int(self.control.now() * 1000))}

    def _view_columns(self, member, table, view):
        only_keys(view, ("query", "useLegacySql"), "a view")
        if view.get("useLegacySql", True):
            raise invalid("The stand-in does not know legacy SQL")
        if len(view["query"]) > 256 * 1024:
            raise invalid("The view is too large")
        columns = self._describe_view(self, member, table.path, view["query"])
        schema.check_column_names(column.name for column in columns)
        return columns

    def _count_modification(self, path):
        times = self._modifications[path]
        if len(times) >= self.control.settings.daily_modifications:
            raise Refusal(403, "quotaExceeded", "Quota exceeded: table modifications per day")
        self._limit_rate(times, 5, 1, "table update")
        self.control.count("modifications")

    def _limit_rate(self, times, limit, windows, what):
        """Adds the present to `times`, unless they have `limit` within so many rate windows."""
        now, window = self.control.now(), windows * self.control.settings.rate_window
        if len(times) >= limit and now - times[-limit] < window:
            self.control.count("rate_limited")
            raise Refusal(403, "rateLimitExceeded",
                          f"Exceeded rate limits: too many {what} operations")
        times.append(now)
