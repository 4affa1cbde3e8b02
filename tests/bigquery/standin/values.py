"""BigQuery's types: their ranges, their text forms and their form in REST replies.

DATE is held as days and TIMESTAMP as microseconds since 1970, JSON as normalized text and an
array as a tuple. Functions raise ValueError for a value that the type cannot hold.
"""

import base64
import datetime
import decimal
import json
import math
import re

from .interval import Interval

EPOCH = datetime.datetime(1970, 1, 1)
MICROSECOND = datetime.timedelta(microseconds=1)
EXACT = decimal.Context(prec=200, rounding=decimal.ROUND_HALF_UP)
SYNONYMS = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL"}
CLUSTERING_TYPES = {"INT64", "NUMERIC", "BIGNUMERIC", "STRING", "BOOL", "DATE", "DATETIME",
                    "TIMESTAMP"}
KEY_TYPES = CLUSTERING_TYPES | {"BYTES"}
# Those of a table's columns. The stand-in has GEOGRAPHY only in queries and views.
TYPES = KEY_TYPES | {"FLOAT64", "TIME", "JSON", "INTERVAL"}
NUMBERS = ["INT64", "NUMERIC", "BIGNUMERIC", "FLOAT64"]

_WIDTHS = {"BOOL": 1, "NUMERIC": 16, "BIGNUMERIC": 32, "INTERVAL": 16, "GEOGRAPHY": 40,
           "STRING": 2, "BYTES": 2, "JSON": 0}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,4})?", re.ASCII)
_DAY = r"\d{4}-\d\d-\d\d"
_CLOCK = r"\d\d:\d\d:\d\d(\.\d{1,6})?"


def _within(low, high):
    def check(number):
        if not low <= number <= high:
            raise ValueError(f"{number} is out of range")
        return number
    return check


int64 = _within(-2**63, 2**63 - 1)
days = _within(-719162, 2932896)
micros = _within(-62135596800000000, 253402300799999999)


def _decimal(scale, limit):
    step = decimal.Decimal(1).scaleb(-scale)

    def parse(value):
        text = str(value)
        if not _NUMBER.fullmatch(text):
            raise ValueError(f"Invalid decimal value: {text}")
        number = decimal.Decimal(text)
        # Surplus digits are rounded without a word, as the service does.
        if number.adjusted() < 40:
            number = EXACT.quantize(number, step)
        if number.copy_abs() >= limit:
            raise ValueError(f"Decimal overflow: {text}")
        return number
    return parse


numeric = _decimal(9, 10**29)
bignumeric = _decimal(38, EXACT.scaleb(decimal.Decimal(2**255), -38))


def _civil(pattern, parse):
    shape = re.compile(pattern, re.ASCII)

    def checked(text):
        if not shape.fullmatch(text):
            raise ValueError(f"Invalid date or time: {text}")
        return parse(text)
    return checked


civil_time = _civil(_CLOCK, datetime.time.fromisoformat)
civil_datetime = _civil(f"{_DAY}([ T]{_CLOCK})?", datetime.datetime.fromisoformat)
date_text = _civil(_DAY, lambda text: (datetime.datetime.fromisoformat(text) - EPOCH).days)


def timestamp_text(text):
    if not re.fullmatch(rf"{_DAY}([ T]{_CLOCK}([+-]\d\d(:\d\d)?)?)?", text, re.ASCII):
        raise ValueError(f"Invalid timestamp: {text}")
    moment = datetime.datetime.fromisoformat(text)
    offset = moment.utcoffset() or datetime.timedelta()
    return (moment.replace(tzinfo=None) - EPOCH - offset) // MICROSECOND


def _json_float(text):
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"JSON number out of range: {text}")
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _json_int(text):
    return int(text) if len(text) < 22 and -2**63 <= int(text) < 2**64 else _json_float(text)


def _depth(value):
    level, depth = [value], 0
    while level := [item for item in level if isinstance(item, (dict, list))]:
        level = [child for item in level
                 for child in (item.values() if isinstance(item, dict) else item)]
        depth += 1
    return depth


def json_dump(value):
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def json_text(text, exact=False):
    """Sorts keys, keeps the first of duplicates and turns huge integers into doubles."""
    def checked(parse):
        def number(digits):
            value = parse(digits)
            if exact and decimal.Decimal(repr(value)) != decimal.Decimal(digits):
                raise ValueError(f"JSON number cannot be kept exactly: {digits}")
            return value
        return number

    try:
        value = json.loads(text, parse_int=checked(_json_int), parse_float=checked(_json_float),
                           parse_constant=_json_float,
                           object_pairs_hook=lambda pairs: dict(reversed(pairs)))
    except RecursionError as error:
        raise ValueError("JSON is nested too deeply") from error
    if _depth(value) > 500:
        raise ValueError("JSON is nested too deeply")
    # Half a surrogate pair is no character.
    return json_dump(value).encode().decode()


def _bool_text(text):
    if text.lower() not in ("true", "false"):
        raise ValueError(f"Bad bool value: {text}")
    return text.lower() == "true"


def _float_text(number):
    if math.isfinite(number):
        return repr(number).replace("e+", "E").replace("e", "E")
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"


def _decimal_text(number):
    return format(EXACT.normalize(number), "f") if number else "0"


def _timestamp_text(value):
    return (EPOCH + value * MICROSECOND).isoformat(" ") + "+00"


_CELLS = {
    "BOOL": lambda value: "true" if value else "false",
    "INT64": str,
    "FLOAT64": _float_text,
    "NUMERIC": _decimal_text,
    "BIGNUMERIC": _decimal_text,
    "STRING": str,
    "JSON": str,
    "INTERVAL": str,
    "GEOGRAPHY": str,
    "BYTES": lambda value: base64.b64encode(value).decode(),
    "DATE": lambda value: (EPOCH + datetime.timedelta(value)).date().isoformat(),
    "TIME": datetime.time.isoformat,
    "DATETIME": datetime.datetime.isoformat,
    "TIMESTAMP": str,
}

# By source and target type.
CASTS = {
    ("STRING", "BOOL"): _bool_text,
    ("STRING", "INT64"): lambda text: int64(int(text)),
    ("STRING", "FLOAT64"): float,
    ("STRING", "NUMERIC"): numeric,
    ("STRING", "BIGNUMERIC"): bignumeric,
    ("STRING", "DATE"): date_text,
    ("STRING", "TIME"): civil_time,
    ("STRING", "DATETIME"): civil_datetime,
    ("STRING", "TIMESTAMP"): timestamp_text,
    ("STRING", "INTERVAL"): Interval.parse,
    ("STRING", "BYTES"): str.encode,
    ("FLOAT64", "STRING"): lambda number: repr(number).removesuffix(".0"),
    ("INT64", "NUMERIC"): numeric,
    ("INT64", "BIGNUMERIC"): bignumeric,
    ("INT64", "FLOAT64"): float,
    ("NUMERIC", "BIGNUMERIC"): bignumeric,
    ("NUMERIC", "FLOAT64"): float,
    ("BIGNUMERIC", "FLOAT64"): float,
    ("FLOAT64", "INT64"): lambda number: int64(int(EXACT.to_integral_value(bignumeric(number)))),
    ("FLOAT64", "NUMERIC"): numeric,
    ("FLOAT64", "BIGNUMERIC"): bignumeric,
    ("DATE", "DATETIME"): lambda value: EPOCH + datetime.timedelta(value),
    ("DATETIME", "STRING"): lambda value: value.isoformat(" "),
    ("TIMESTAMP", "STRING"): _timestamp_text,
    **{(name, "STRING"): _CELLS[name]
       for name in ("BOOL", "INT64", "NUMERIC", "BIGNUMERIC", "DATE", "TIME", "INTERVAL")},
}


def element_type(type_name):
    """The T of ARRAY<T>, or None."""
    return type_name[6:-1] if type_name.startswith("ARRAY<") else None


def is_ordered(type_name):
    return type_name not in ("JSON", "GEOGRAPHY") and not element_type(type_name or "")


def size(type_name, cells):
    """The logical bytes of a column's values, by which queries are billed. NULL has none."""
    present = [cell for cell in cells if cell is not None]
    if element := element_type(type_name):
        return size(element, [item for items in present for item in items])
    fixed = len(present) * _WIDTHS.get(type_name, 8)
    if type_name in ("STRING", "JSON"):
        return fixed + len("".join(present).encode(errors="replace"))
    return fixed + (sum(map(len, present)) if type_name == "BYTES" else 0)


def cell_writer(type_name, int64_timestamps):
    """Returns the function that gives a value's "v" in a REST row."""
    if element := element_type(type_name):
        write = cell_writer(element, int64_timestamps)
        return lambda items: [{"v": write(item)} for item in items or ()]
    text = _CELLS[type_name]
    if type_name == "TIMESTAMP" and not int64_timestamps:
        return lambda value: None if value is None else _float_text(value / 1e6)
    return lambda value: None if value is None else text(value)


def field_resource(name, type_name, required=False):
    """A column as replies spell it."""
    element = element_type(type_name)
    legacy = {modern: old for old, modern in SYNONYMS.items()}
    mode = "REPEATED" if element else "REQUIRED" if required else "NULLABLE"
    scalar = element or type_name
    return {"name": name, "type": legacy.get(scalar, scalar), "mode": mode}
