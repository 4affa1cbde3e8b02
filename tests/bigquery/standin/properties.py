"""The rules for what a table has besides its columns' names and types."""

import re

from . import schema, values
from .errors import invalid, only_keys

_LABEL = re.compile(r"[\w-]{0,63}")
_KEY_NAME = re.compile(r"projects/[^/]+/locations/([^/]+)/keyRings/[^/]+/cryptoKeys/[^/]+")
_FIELD_PROPERTIES = ("description", "collation", "policyTags", "dataPolicies")
_PARTITIONS = 10_000


def patched(old, patch):
    """An object is merged, a list is replaced, and null removes."""
    merged = {**old, **{key: patched(old.get(key, {}), value) if isinstance(value, dict) else value
                        for key, value in patch.items()}}
    return {key: value for key, value in merged.items() if value is not None}


def check_labels(labels):
    if len(labels) > 64:
        raise invalid("There are more than 64 labels")
    for key, value in labels.items():
        if not key[:1].isalpha() or not all(
                _LABEL.fullmatch(text) and text == text.lower() for text in (key, value)):
            raise invalid(f'Label "{key}": "{value}" has invalid characters or is too long')


def check_collation(collation):
    if collation not in ("", "und:ci"):
        raise invalid(f"Collation {collation} is not supported")


def check_encryption(configuration, location):
    only_keys(configuration, ("kmsKeyName",), "an encryption configuration")
    match = _KEY_NAME.fullmatch(configuration["kmsKeyName"])
    if not match or match[1] != {"EU": "europe"}.get(location.upper(), location.lower()):
        raise invalid("The Cloud KMS key is malformed, or not in the dataset's location")


def inherited(dataset, body, now):
    """What a new table or view takes from its dataset."""
    taken = {}
    if lifetime := dataset.get("defaultTableExpirationMs"):
        taken["expirationTime"] = str(int(now * 1000) + int(lifetime))
    if "view" not in body:
        taken["defaultCollation"] = dataset.get("defaultCollation")
        taken["encryptionConfiguration"] = dataset.get("defaultEncryptionConfiguration")
    if "timePartitioning" in body:
        taken["timePartitioning"] = {"expirationMs": dataset.get("defaultPartitionExpirationMs")}
    return patched({}, patched(taken, body))


def described_fields(columns, resource, old_fields):
    """A field keeps its collation, and its policies unless it names others."""
    old = {field["name"]: field for field in old_fields}
    for column, given in zip(columns, resource["schema"]["fields"]):
        before = old.get(column.name, {})
        field = {key: before[key] for key in _FIELD_PROPERTIES[1:] if key in before} | {
            key: given[key] for key in _FIELD_PROPERTIES if key in given}
        is_text = (values.element_type(column.type) or column.type) == "STRING"
        if is_text and not before:
            field.setdefault("collation", resource.get("defaultCollation", ""))
        collation = field.get("collation", "")
        check_collation(collation)
        if (collation and not is_text) or (before and collation != before.get("collation", "")):
            raise invalid(f"Cannot set or change the collation of {column.name}")
        tags = (field.pop("policyTags", None) or {}).get("names") or []
        if len(tags) > 1:
            raise invalid(f"Too many policy tags on {column.name}")
        field["policyTags"] = tags and {"names": tags}
        yield values.field_resource(*column) | {key: value for key, value in field.items() if value}


def permissions_needed(old, new):
    """Beyond that to make or change the table."""
    def of_fields(resource, key):
        kept = {field["name"] for field in new["schema"]["fields"]}
        return {field["name"]: field[key] for field in resource.get("schema", {}).get("fields", [])
                if key in field and field["name"] in kept}
    for key, verb in (("policyTags", "setCategory"), ("dataPolicies", "setColumnDataPolicy")):
        if of_fields(old, key) != of_fields(new, key):
            yield f"tables.{verb}"
    if old.get("resourceTags", {}) != new.get("resourceTags", {}):
        yield "tables.createTagBinding"


def check_clustering(columns, resource):
    if "clustering" not in resource:
        return
    if not resource["clustering"].get("fields"):
        raise invalid("Clustering needs a column")
    for at in schema.key_positions(columns, resource["clustering"]["fields"], 4, "Clustering",
                                   values.CLUSTERING_TYPES):
        if collation := resource["schema"]["fields"][at].get("collation"):
            raise invalid(f"CLUSTER BY STRING column {columns[at].name} with collation "
                          f"{collation} isn't supported")


def partition_position(columns, resource):
    by_time, by_range = resource.get("timePartitioning"), resource.get("rangePartitioning")
    if by_time is not None and by_range is not None:
        raise invalid("A table has one partitioning")
    if by_range is not None:
        only_keys(by_range, ("field", "range"), "a partitioning")
        start, end, step = (int(by_range["range"][key]) for key in ("start", "end", "interval"))
        if step <= 0 or not 0 < (end - start) / step <= _PARTITIONS:
            raise invalid(f"The range must have from 1 to {_PARTITIONS} partitions")
        return schema.key_positions(columns, [by_range["field"]], 1, "Partitioning", {"INT64"})[0]
    if by_time is None:
        if resource.get("requirePartitionFilter"):
            raise invalid("Only a partitioned table can require a partition filter")
        return None
    only_keys(by_time, ("type", "field", "expirationMs"), "a partitioning")
    if by_time["type"] not in ("HOUR", "DAY", "MONTH", "YEAR"):
        raise invalid(f"Invalid time partitioning type {by_time['type']}")
    if "field" not in by_time:
        return None
    types = {"TIMESTAMP", "DATETIME"} | (set() if by_time["type"] == "HOUR" else {"DATE"})
    return schema.key_positions(columns, [by_time["field"]], 1, "Partitioning", types)[0]


def check_fixed(old, new):
    """What a table has from the start or never."""
    def fixed(resource):
        by_time = resource.get("timePartitioning", {})
        return {"partitioning": (by_time.get("type"), by_time.get("field"),
                                 resource.get("rangePartitioning")),
                "kind of encryption": "encryptionConfiguration" in resource,
                "type": "view" in resource}
    for what, value in fixed(old).items():
        if fixed(new)[what] != value:
            raise invalid(f"Cannot change the {what} of a table")
