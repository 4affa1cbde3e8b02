"""Checks the types of parsed expressions, and turns them into functions of a row."""

import functools
import hashlib
import json
import operator
import time
from typing import Callable, NamedTuple

from . import values
from .errors import invalid_query

_NUMBERS = ["INT64", "NUMERIC", "BIGNUMERIC", "FLOAT64"]
_COMPARISONS = {"=": operator.eq, "!=": operator.ne, "<>": operator.ne, "<": operator.lt,
                "<=": operator.le, ">": operator.gt, ">=": operator.ge}
# By name and argument types. A NULL argument gives NULL.
_FUNCTIONS = {
    ("NOT", "BOOL"): ("BOOL", operator.not_),
    ("STARTS_WITH", "STRING", "STRING"): ("BOOL", str.startswith),
    ("LENGTH", "STRING"): ("INT64", len),
    ("LENGTH", "BYTES"): ("INT64", len),
    ("MD5", "STRING"): ("BYTES", lambda text: hashlib.md5(text.encode()).digest()),
    ("TO_HEX", "BYTES"): ("STRING", bytes.hex),
    ("FROM_HEX", "STRING"): ("BYTES", bytes.fromhex),
    ("TO_JSON_STRING", "ARRAY<STRING>"): (
        "STRING", functools.partial(json.dumps, separators=(",", ":"), ensure_ascii=False)),
    ("DATE_FROM_UNIX_DATE", "INT64"): ("DATE", values.days),
    ("TIMESTAMP_MICROS", "INT64"): ("TIMESTAMP", values.micros),
    ("TIMESTAMP_SECONDS", "INT64"): ("TIMESTAMP", lambda seconds: values.micros(seconds * 10**6)),
    ("CURRENT_TIMESTAMP",): ("TIMESTAMP", lambda: time.time_ns() // 1000),
}


class Expression(NamedTuple):
    type: str  # None for a bare NULL, which fits any type.
    evaluate: Callable


def supertype(types):
    known = set(types) - {None}
    if len(known) <= 1:
        return next(iter(known), None)
    if known <= set(_NUMBERS):
        return max(known, key=_NUMBERS.index)
    raise invalid_query(f"No common supertype of {sorted(known)}")


def cast(expression, type_name):
    if expression.type in (None, type_name):
        return Expression(type_name, expression.evaluate)
    if (expression.type, type_name) not in values.CASTS:
        raise invalid_query(f"Invalid cast from {expression.type} to {type_name}")
    return _strict(type_name, values.CASTS[expression.type, type_name], [expression])


def _strict(type_name, function, arguments):
    getters = [argument.evaluate for argument in arguments]

    def evaluate(row):
        found = [get(row) for get in getters]
        return None if None in found else function(*found)
    return Expression(type_name, evaluate)


class Scope:
    """The columns that expressions can name. Each method compiles one kind of node."""

    def __init__(self, columns, alias):
        self._columns = columns
        self._alias = alias

    def compile(self, node):
        return getattr(self, f"_{node[0]}")(*node[1:])

    def condition(self, node):
        expression = self.compile(node)
        if expression.type not in (None, "BOOL"):
            raise invalid_query(f"Expected BOOL, found {expression.type}")
        return expression.evaluate

    def over_group(self, node, group_by):
        """Compiles an item of an aggregating SELECT into a function of a list of rows."""
        if node[0] != "aggregate":
            if node not in group_by:
                raise invalid_query("An expression is neither grouped nor aggregated")
            inner = self.compile(node)
            return Expression(inner.type, lambda rows: inner.evaluate(rows[0]))
        _, name, distinct, argument = node
        inner = self.compile(argument)
        if name == "SUM" and inner.type not in _NUMBERS:
            raise invalid_query(f"No matching signature for SUM({inner.type})")
        add = values.EXACT.add if inner.type in ("NUMERIC", "BIGNUMERIC") else operator.add
        fold = {"COUNT": len, "MIN": min, "MAX": max,
                "SUM": functools.partial(functools.reduce, add)}[name]

        def evaluate(rows):
            found = [value for value in map(inner.evaluate, rows) if value is not None]
            return fold(set(found) if distinct else found) if found or name == "COUNT" else None
        return Expression("INT64" if name == "COUNT" else inner.type, evaluate)

    def _alike(self, nodes):
        expressions = [self.compile(node) for node in nodes]
        common = supertype(expression.type for expression in expressions)
        return common, [cast(expression, common) for expression in expressions]

    def _aggregate(self, name, *_):
        raise invalid_query(f"Aggregate function {name} is not allowed here")

    def _literal(self, type_name, value):
        return Expression(type_name, lambda row: value)

    def _column(self, path):
        if path[:-1] in ((), (self._alias,)):
            for index, column in enumerate(self._columns):
                if column.name.lower() == path[-1].lower():
                    return Expression(column.type, operator.itemgetter(index))
        raise invalid_query(f"Unrecognized name: {'.'.join(path)}")

    def _cast(self, node, type_name):
        return cast(self.compile(node), type_name)

    def _is_null(self, node):
        get = self.compile(node).evaluate
        return Expression("BOOL", lambda row: get(row) is None)

    def _compare(self, symbol, *sides):
        common, expressions = self._alike(sides)
        if common == "JSON" or values.element_type(common or ""):
            raise invalid_query(f"{symbol} is not defined for {common}")
        return _strict("BOOL", _COMPARISONS[symbol], expressions)

    def _logic(self, decisive, nodes):
        """OR is decided by a true term, and AND by a false one."""
        terms = [self.condition(node) for node in nodes]

        def evaluate(row):
            result = not decisive
            for term in terms:
                value = term(row)
                if value is decisive:
                    return decisive
                if value is None:
                    result = None
            return result
        return Expression("BOOL", evaluate)

    def _case(self, branches, otherwise):
        tests = [self.condition(test) for test, _ in branches] + [lambda row: True]
        common, results = self._alike([result for _, result in branches] + [otherwise])
        pairs = list(zip(tests, results))
        return Expression(
            common, lambda row: next(result.evaluate(row) for test, result in pairs if test(row)))

    def _coalesce(self, nodes):
        common, choices = self._alike(nodes)
        return Expression(common, lambda row: next(
            (value for choice in choices if (value := choice.evaluate(row)) is not None), None))

    def _array(self, nodes):
        common, items = self._alike(nodes)
        return Expression(f"ARRAY<{common}>", lambda row: tuple(i.evaluate(row) for i in items))

    def _call(self, name, nodes):
        arguments = [self.compile(node) for node in nodes]
        signature = (name, *(argument.type for argument in arguments))
        if name == "ARRAY_LENGTH" and len(nodes) == 1 and values.element_type(signature[1] or ""):
            return _strict("INT64", len, arguments)
        if signature not in _FUNCTIONS:
            raise invalid_query(f"No matching signature for {signature}")
        return _strict(*_FUNCTIONS[signature], arguments)
