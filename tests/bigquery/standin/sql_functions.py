"""The scalar functions that the stand-in knows. Each raises ValueError where the service fails."""

import bisect
import hashlib
import json
import math
import operator
import re
from typing import Callable, NamedTuple

from . import geography, values
from .errors import invalid_query

_STEP = re.compile(r'\.(\w+)|\."([^"]+)"|\[(\d+)\]', re.ASCII)


class Function(NamedTuple):
    type: str
    call: Callable
    named: tuple = ()  # The named arguments that it takes.
    strict: bool = True  # A NULL argument gives NULL.


def _json_query(document, path):
    if not re.fullmatch(rf"\$(?:{_STEP.pattern})*", path, re.ASCII):
        raise ValueError(f"Invalid JSONPath: {path}")
    value = json.loads(document)
    for plain, quoted, index in _STEP.findall(path):
        step, container = (int(index), list) if index else (plain or quoted, dict)
        if not isinstance(value, container) or step not in (range(len(value)) if index else value):
            return None
        value = value[step]
    return values.json_dump(value)


def _json_value(document, path):
    text = _json_query(document, path)
    if text is None or text == "null" or text[0] in "[{":
        return None
    return json.loads(text) if text[0] == '"' else text


def _json_object(*arguments):
    if None in arguments[::2]:
        raise ValueError("A key of JSON_OBJECT is NULL")
    return values.json_dump(dict(reversed(list(zip(arguments[::2], arguments[1::2])))))


def _without_nulls(value):
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value if item is not None]
    return value


def _parse_json(text, wide_number_mode="exact"):
    if wide_number_mode not in ("exact", "round"):
        raise ValueError(f"Invalid wide_number_mode: {wide_number_mode}")
    return values.json_text(text, exact=wide_number_mode == "exact")


def _to_json(type_name, value):
    if value is None or type_name in ("BOOL", "STRING"):
        return value
    if element := values.element_type(type_name):
        return [_to_json(element, item) for item in value]
    text = values.cell_writer(type_name, True)(value)
    is_number = type_name in values.NUMBERS and math.isfinite(value) and abs(value) <= 2**53
    return json.loads(text) if is_number or type_name == "JSON" else text


def _element(items, offset):
    if not 0 <= offset < len(items):
        raise ValueError(f"Array index {offset} is out of bounds")
    return items[offset]


def _json_remove(document, *paths):
    value = json.loads(document)
    for path in paths:
        step = re.fullmatch(r'\$\."([^"]+)"', path)
        if not step:
            raise ValueError(f"The stand-in removes only a quoted key of the top level: {path}")
        value.pop(step[1], None)
    return values.json_dump(value)


def _range_bucket(point, bounds):
    if None in bounds or list(bounds) != sorted(bounds):
        raise ValueError("The boundaries of RANGE_BUCKET must be sorted, and not NULL")
    return bisect.bisect_right(bounds, point)


def _error(message):
    raise ValueError(message)


# By name and argument types.
_FUNCTIONS = {
    ("NOT", "BOOL"): ("BOOL", operator.not_),
    ("STARTS_WITH", "STRING", "STRING"): ("BOOL", str.startswith),
    ("ERROR", "STRING"): (None, _error),
    ("SUBSTR", "STRING", "INT64", "INT64"): (
        "STRING", lambda text, start, length: text[start - 1:][:length]),
    ("MOD", "INT64", "INT64"): ("INT64", lambda number, by: int(math.fmod(number, by))),
    ("UNIX_MICROS", "TIMESTAMP"): ("INT64", int),
    ("UNIX_MILLIS", "TIMESTAMP"): ("INT64", lambda micros: micros // 1000),
    ("FLOOR", "FLOAT64"): ("FLOAT64", lambda number: float(math.floor(number))),
    ("LENGTH", "STRING"): ("INT64", len),
    ("LENGTH", "BYTES"): ("INT64", len),
    ("MD5", "STRING"): ("BYTES", lambda text: hashlib.md5(text.encode()).digest()),
    ("SHA256", "STRING"): ("BYTES", lambda text: hashlib.sha256(text.encode()).digest()),
    ("TO_HEX", "BYTES"): ("STRING", bytes.hex),
    ("FROM_HEX", "STRING"): ("BYTES", bytes.fromhex),
    ("DATE_FROM_UNIX_DATE", "INT64"): ("DATE", values.days),
    ("EXTRACT YEAR", "DATE"): ("INT64", lambda days: int(values.CASTS["DATE", "STRING"](days)[:4])),
    ("TIMESTAMP_MICROS", "INT64"): ("TIMESTAMP", values.micros),
    ("TIMESTAMP_SECONDS", "INT64"): ("TIMESTAMP", lambda seconds: values.micros(seconds * 10**6)),
    ("PARSE_JSON", "STRING"): ("JSON", _parse_json, ("wide_number_mode",)),
    ("JSON_QUERY", "JSON", "STRING"): ("JSON", _json_query),
    ("JSON_VALUE", "JSON", "STRING"): ("STRING", _json_value),
    ("JSON_STRIP_NULLS", "JSON"): (
        "JSON", lambda text: values.json_dump(_without_nulls(json.loads(text)))),
    ("EUCLIDEAN_DISTANCE", "ARRAY<FLOAT64>", "ARRAY<FLOAT64>"): ("FLOAT64", math.dist),
    ("ST_GEOGFROMTEXT", "STRING"): ("GEOGRAPHY", geography.from_wkt, ("planar",)),
    ("ST_GEOGPOINT", "FLOAT64", "FLOAT64"): ("GEOGRAPHY", geography.point),
    ("ST_ASTEXT", "GEOGRAPHY"): ("STRING", str),
    ("ST_X", "GEOGRAPHY"): ("FLOAT64", lambda value: geography.coordinates(value)[0]),
    ("ST_Y", "GEOGRAPHY"): ("FLOAT64", lambda value: geography.coordinates(value)[1]),
    ("ST_DISTANCE", "GEOGRAPHY", "GEOGRAPHY"): ("FLOAT64", geography.distance),
}


def find(name, types):
    """The function for arguments of these types."""
    element = values.element_type(types[0] or "") if types else None
    if name == "ARRAY_LENGTH" and element and len(types) == 1:
        return Function("INT64", len)
    if name == "OFFSET" and element and types[1:] == ["INT64"]:
        return Function(element, _element)
    if name == "SAFE_OFFSET" and element and types[1:] == ["INT64"]:
        return Function(element, lambda items, at: items[at] if 0 <= at < len(items) else None)
    if name == "RANGE_BUCKET" and types[1:] == [f"ARRAY<{types[0]}>"]:
        return Function("INT64", _range_bucket)
    if name == "CONCAT" and set(types) == {"STRING"}:
        return Function("STRING", lambda *parts: "".join(parts))
    if name == "JSON_REMOVE" and types[:1] == ["JSON"] and set(types[1:]) == {"STRING"}:
        return Function("JSON", _json_remove)
    if name == "TO_JSON_STRING" and len(types) == 1 and (element or types == ["JSON"]):
        return Function("STRING", lambda value: values.json_dump(_to_json(types[0], value)),
                        strict=False)
    if name == "JSON_OBJECT" and len(types) % 2 == 0 and set(types) <= {"STRING"}:
        return Function("JSON", _json_object, strict=False)
    if (name, *types) not in _FUNCTIONS:
        raise invalid_query(f"No matching signature for {(name, *types)}")
    return Function(*_FUNCTIONS[name, *types])
