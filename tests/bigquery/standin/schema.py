"""The rules for names, columns and keys."""

import re
import unicodedata
from typing import NamedTuple

from . import values
from .errors import invalid, only_keys

_FORBIDDEN_PREFIXES = (
    "_TABLE_", "_FILE_", "_PARTITION", "_ROW_TIMESTAMP", "__ROOT__", "_COLIDENTIFIER",
    "_CHANGE_SEQUENCE_NUMBER", "_CHANGE_TYPE", "_CHANGE_TIMESTAMP")


class Column(NamedTuple):
    name: str
    type: str
    required: bool = False


def _is_name_character(character):
    category = unicodedata.category(character)
    return category[0] in "LMN" or category in ("Pc", "Pd", "Zs")


def check_dataset_name(name):
    if not re.fullmatch(r"\w{1,1024}", name, re.ASCII):
        raise invalid(f'Invalid dataset ID "{name}"')


def check_table_name(name):
    if not 0 < len(name.encode()) <= 1024 or not all(map(_is_name_character, name)):
        raise invalid(f'Invalid table ID "{name}"')


def check_column_names(names):
    seen = set()
    for name in names:
        legal = all(_is_name_character(c) or c in "&%=+:'<>#|\t" for c in name)
        if not legal or not 0 < len(name) <= 300 or name.upper().startswith(_FORBIDDEN_PREFIXES):
            raise invalid(f'Invalid field name "{name}"')
        if name.lower() in seen:
            raise invalid(f"Field {name} already exists in schema")
        seen.add(name.lower())


def _parse_column(field):
    only_keys(field, ("name", "type", "mode", "description", "collation", "policyTags",
                      "dataPolicies"), "a field")
    scalar = values.SYNONYMS.get(field["type"], field["type"])
    mode = field.get("mode", "NULLABLE")
    if scalar not in values.TYPES or mode not in ("NULLABLE", "REQUIRED", "REPEATED"):
        raise invalid(f"Invalid type or mode of field {field['name']}")
    type_name = f"ARRAY<{scalar}>" if mode == "REPEATED" else scalar
    return Column(field["name"], type_name, mode == "REQUIRED")


def parse_columns(schema):
    columns = [_parse_column(field) for field in schema["fields"]]
    check_column_names(column.name for column in columns)
    return columns


def key_positions(columns, names, limit, what, types):
    """Where the columns of a primary key, a clustering or a partitioning are."""
    if len(names) > limit:
        raise invalid(f"{what} has more than {limit} columns")
    positions = {column.name.lower(): index for index, column in enumerate(columns)}
    for name in names:
        if name.lower() not in positions:
            raise invalid(f"{what} names the unknown column {name}")
        if columns[positions[name.lower()]].type not in types:
            raise invalid(f"{what} cannot use the type of column {name}")
    return [positions[name.lower()] for name in names]


def check_routine(path, body):
    reference = body["routineReference"]
    if (reference["projectId"], reference["datasetId"], reference["routineId"]) != path:
        raise invalid("The routine reference does not match the address")
    if not re.fullmatch(r"\w{1,256}", path[2], re.ASCII):
        raise invalid(f'Invalid routine ID "{path[2]}"')
    if (body["routineType"], body["language"]) != ("TABLE_VALUED_FUNCTION", "SQL"):
        raise invalid("The stand-in knows only table functions in SQL")
    if len(body["definitionBody"].encode()) > 32 * 1024:
        raise invalid("The definition body is too long")


def check_evolution(old, new):
    """A patch may append columns that are not required, and relax those that are."""
    if [column[:2] for column in new[:len(old)]] != [column[:2] for column in old]:
        raise invalid("Provided Schema does not match Table: a field is missing or has changed")
    for index, column in enumerate(new):
        if column.required and not (index < len(old) and old[index].required):
            raise invalid(f"Provided Schema does not match Table: {column.name} became REQUIRED")
