"""The methods of BigQuery's REST API, by their paths."""

import uuid

from . import access, row_policies
from .errors import Refusal, denied, invalid, not_found, only_keys
from .jobs import page_of
from .sql_engine import Session


class Request:
    """One call by one member. Its caller holds the store's lock."""

    def __init__(self, store, jobs, member, verb, parameters, body, etag):
        self._store, self._jobs, self._member = store, jobs, member
        self._verb, self._parameters, self._body, self._etag = verb, parameters, body, etag

    def answer(self, project, path):
        jobs, member = self._jobs, self._member
        match [self._verb, *path]:
            case ["POST", "queries"]:
                return jobs.query(member, project, self._body)
            case ["GET", "queries", job]:
                return jobs.results(member, job, self._parameters)
            case ["POST", "jobs"]:
                return jobs.insert(member, project, self._body)
            case ["GET", "jobs", job]:
                return jobs.get(member, job, self._parameters)
            case ["POST", "jobs", job, "cancel"]:
                return jobs.cancel(member, job, self._parameters)
            case ["GET", "datasets"]:
                return {"datasets": self._store.datasets(member, project)}
            case ["POST", "datasets"]:
                return self._store.insert_dataset(member, project, self._body)
            case [_, "datasets", dataset, "tables", table, *rest]:
                name, *method = table.split(":")
                return self._on_table((project, dataset, name), method + rest)
            case [_, "datasets", dataset, "routines", name]:
                return self._on_routine((project, dataset, name))
            case [_, "datasets", dataset, *rest]:
                return self._on_dataset((project, dataset), rest)
        raise not_found("/".join(path))

    def _on_dataset(self, path, rest):
        store, member = self._store, self._member
        match [self._verb, *rest]:
            case ["GET"]:
                store.access.require(member, "datasets.get", path)
                return store.dataset(path)
            case ["PATCH"]:
                return store.patch_dataset(member, path, self._body, self._etag)
            case ["DELETE"]:
                return store.delete_dataset(member, path,
                                            self._parameters.get("deleteContents") == "true")
            case ["GET", "tables"]:
                store.access.require(member, "tables.list", path)
                return self._listed("tables", [
                    {key: table.resource[key] for key in ("tableReference", "type")}
                    for table in store.tables(path)])
            case ["POST", "tables"]:
                return store.insert_table(member, path, self._body).described()
            case ["POST", "routines"]:
                return store.insert_routine(member, path, self._body)
        raise not_found("/".join(rest))

    def _listed(self, name, items):
        start = int(self._parameters.get("pageToken", "item=0").removeprefix("item="))
        end = start + min(int(self._parameters.get("maxResults", 50)),
                          self._store.control.settings.page_items)
        return {**({name: items[start:end]} if items else {}),
                **({"nextPageToken": f"item={end}"} if end < len(items) else {})}

    def _table(self, permission, path):
        return self._store.table_for(self._member, permission, path)

    def _on_table(self, path, rest):
        store, member = self._store, self._member
        match [self._verb, *rest]:
            case ["GET"]:
                return self._table("tables.get", path).described()
            case ["PATCH"]:
                return store.patch_table(member, path, self._body, self._etag).described()
            case ["DELETE"]:
                return store.delete_table(member, path)
            case ["GET", "data"]:
                return self._list_rows(self._table("tables.getData", path))
            case ["POST", "getIamPolicy"]:
                return _policy(self._table("tables.getIamPolicy", path))
            case ["POST", "setIamPolicy"]:
                return self._set_policy(self._table("tables.setIamPolicy", path))
            case ["POST", "testIamPermissions"]:
                held = [permission for permission in self._body["permissions"]
                        if store.access.allows(member, permission, path)]
                return {"permissions": held} if held else {}
            case [_, "rowAccessPolicies", *named]:
                return self._on_row_policies(path, [part for each in named
                                                    for part in each.split(":")])
        raise not_found("/".join(rest))

    def _list_rows(self, table):
        """This call runs no job, so it merges no pending changes."""
        row_policies.require_every_row(table, self._member)
        names = [column.name for column in table.columns]
        wanted = self._parameters.get("selectedFields")
        chosen = sorted(map(names.index, wanted.split(",") if wanted else names))
        if table.query is not None:
            raise invalid("Cannot list a table of type VIEW")
        for field in (table.fields[at] for at in chosen):
            if self._store.access.sight(self._member, field) != "clear":
                raise denied("BigQuery BigQuery: User does not have permission to access the "
                             f"policy on column {field['name']}")
        table.catch_up()
        return page_of([table.columns[at] for at in chosen],
                       [[row[at] for at in chosen] for row in table.rows(merged=False)],
                       self._parameters, self._store.control.settings.page_rows)

    def _set_policy(self, table):
        only_keys(self._body, ("policy", "updateMask"), "a request to set a policy")
        policy = self._body["policy"]
        if policy.get("etag", table.policy_etag) != table.policy_etag:
            raise Refusal(409, "aborted", "There were concurrent policy changes")
        table.bindings, table.policy_etag = access.checked_bindings(policy), uuid.uuid4().hex
        return _policy(table)

    def _on_row_policies(self, path, rest):
        session = Session(self._store, self._member, path[0], None)
        match [self._verb, *rest]:
            case ["GET"]:
                found = self._table("rowAccessPolicies.list", path).row_policies.values()
                return self._listed("rowAccessPolicies", [*map(row_policies.described, found)])
            case ["GET", name]:
                return row_policies.described(
                    row_policies.find(self._table("rowAccessPolicies.get", path), name))
            case ["POST", name, "getIamPolicy"]:
                table = self._table("rowAccessPolicies.getIamPolicy", path)
                members = row_policies.find(table, name)["grantees"]
                binding = {"role": "roles/bigquery.filteredDataViewer", "members": members}
                return {"etag": "ACAB", **({"bindings": [binding]} if members else {})}
            case ["POST"] | ["PUT", _]:
                return self._put_row_policy(session, path, rest)
            case ["DELETE", name]:
                return row_policies.delete(session, path, [name],
                                           self._parameters.get("force") == "true")
        raise not_found("/".join(rest))

    def _put_row_policy(self, session, path, named):
        only_keys(self._body, ("rowAccessPolicyReference", "filterPredicate", "grantees", "etag"),
                  "a row access policy")
        reference = self._body["rowAccessPolicyReference"]
        name = reference["policyId"]
        if (reference["projectId"], reference["datasetId"], reference["tableId"]) != path or (
                named not in ([], [name])):
            raise invalid("The policy's reference does not match the address")
        return row_policies.put(session, path, name, self._body["filterPredicate"],
                                self._body.get("grantees", []), replaces=bool(named))

    def _on_routine(self, path):
        store, member = self._store, self._member
        match self._verb:
            case "GET":
                store.access.require(member, "routines.get", path)
                return store.routine(path)
            case "PUT":
                return store.update_routine(member, path, self._body, self._etag)
            case "DELETE":
                return store.delete_routine(member, path)
        raise not_found(path[2])


def _policy(table):
    return {"etag": table.policy_etag, **({"bindings": table.bindings} if table.bindings else {})}
