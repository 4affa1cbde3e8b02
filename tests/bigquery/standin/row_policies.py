"""Row access policies, which belong to one table and end with it."""

import re
import uuid

from . import access, sql_parser
from .errors import denied, duplicate, invalid, not_found

_MOST = 400


def filters(table, member):
    """The parsed conditions of which a row must meet one for this member to see it."""
    return [sql_parser.parse_expression(policy["filterPredicate"])
            for policy in table.row_policies.values()
            if access.is_among(member, policy["grantees"])]


def require_every_row(table, member):
    if table.row_policies and ("literal", "BOOL", True) not in filters(table, member):
        raise denied(f"Table {'.'.join(table.path)}: User does not have full access to the table "
                     "due to row access policies")


def described(policy):
    return {key: value for key, value in policy.items() if key != "grantees"}


def find(table, name):
    if name not in table.row_policies:
        raise not_found(f"Row access policy {name}")
    return table.row_policies[name]


def put(session, path, name, predicate, grantees, replaces):
    verb = "update" if replaces else "create"
    for permission in (f"rowAccessPolicies.{verb}", "rowAccessPolicies.setIamPolicy",
                       "tables.getData"):
        table = session.store.table_for(session.member, permission, path)
    if replaces:
        find(table, name)
    elif name in table.row_policies:
        raise duplicate(f"Row access policy {name}")
    if not re.fullmatch(r"\w{1,256}", name, re.ASCII) or table.query is not None or (
            len(table.row_policies) - replaces >= _MOST):
        raise invalid(f"Cannot make the row access policy {name} on {path[2]}")
    access.check_members(grantees)
    with session.usage.collecting() as reads:
        session.scope_of(table).condition(sql_parser.parse_expression(predicate))
    if any(owner.columns[at].type == "JSON" for owner, at in reads):
        raise invalid("Row access policies cannot be applied on JSON columns")
    reference = dict(zip(("projectId", "datasetId", "tableId", "policyId"), (*path, name)))
    table.row_policies[name] = {"rowAccessPolicyReference": reference, "etag": uuid.uuid4().hex,
                                "filterPredicate": predicate, "grantees": grantees}
    return described(table.row_policies[name])


def delete(session, path, names, may_be_last):
    for permission in ("rowAccessPolicies.delete", "rowAccessPolicies.setIamPolicy"):
        table = session.store.table_for(session.member, permission, path)
    for name in names:
        find(table, name)
    if set(names) == set(table.row_policies) and not may_be_last:
        raise invalid("Dropping the last row access policy would open the table to all its readers")
    for name in names:
        del table.row_policies[name]
