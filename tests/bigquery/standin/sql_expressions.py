"""Checks the types of parsed expressions, and turns them into functions of a row."""

import collections
import functools
import operator
from typing import Callable, NamedTuple

from . import sql_functions, values
from .errors import invalid_query

_COMPARISONS = {"=": operator.eq, "!=": operator.ne, "<>": operator.ne, "<": operator.lt,
                "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_EXACT_ARITHMETIC = {"+": values.EXACT.add, "-": values.EXACT.subtract, "*": values.EXACT.multiply}
_DECIMALS = {"NUMERIC": values.numeric, "BIGNUMERIC": values.bignumeric}
# What a literal can become beside a value of another type.
_COERCIONS = {"STRING": {"DATE", "TIME", "DATETIME", "TIMESTAMP"}, "FLOAT64": set(_DECIMALS)}


class Expression(NamedTuple):
    type: str  # None for a bare NULL, which fits any type.
    evaluate: Callable


def supertype(types):
    known = set(types) - {None}
    if len(known) <= 1:
        return next(iter(known), None)
    if known <= set(values.NUMBERS):
        return max(known, key=values.NUMBERS.index)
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


def _aggregation(name, type_name):
    """The result's type, and the function of a list of values that gives it."""
    if name == "COUNT":
        return "INT64", len
    if (name, type_name) == ("COUNTIF", "BOOL"):
        return "INT64", sum
    if name in ("MIN_BY", "MAX_BY"):
        return type_name, operator.itemgetter(0)
    if name == "ARRAY_AGG" and not values.element_type(type_name):
        return f"ARRAY<{type_name}>", tuple
    if name == "ARRAY_CONCAT_AGG" and values.element_type(type_name):
        return type_name, lambda found: sum(found, ())
    if name in ("MIN", "MAX") and values.is_ordered(type_name):
        return type_name, min if name == "MIN" else max
    if name in ("SUM", "AVG") and type_name in (*values.NUMBERS, "INTERVAL"):
        exact = type_name in _DECIMALS
        total = functools.partial(functools.reduce, values.EXACT.add if exact else operator.add)
        fit = _DECIMALS.get(type_name, lambda value: value)
        if name == "SUM":
            return type_name, lambda found: fit(total(found))
        divide = values.EXACT.divide if exact else operator.truediv
        return ("FLOAT64" if type_name == "INT64" else type_name,
                lambda found: fit(divide(total(found), len(found))))
    raise invalid_query(f"No matching signature for {name}({type_name})")


def sort_rows(rows, order):
    """By pairs of a function and whether it descends. NULL is the lowest value."""
    for get, descending in reversed(order):
        rows.sort(key=lambda row: (get(row) is not None, get(row)), reverse=descending)
    return rows


def ordered(expression):
    if not values.is_ordered(expression.type):
        raise invalid_query(f"Cannot sort, group or partition by {expression.type}")
    return expression


class Field(NamedTuple):
    """A column that an expression can name."""

    table: str
    name: str
    type: str
    reads: frozenset = frozenset()  # What using it reads; see usage.py.


class Scope:
    """Compiles expressions over the rows of a FROM. Each method takes one kind of node."""

    def __init__(self, fields, session):
        self.fields = fields
        self._session = session

    def compile(self, node):
        return getattr(self, f"_{node[0]}")(*node[1:])

    def condition(self, node):
        expression = self.compile(node)
        if expression.type not in (None, "BOOL"):
            raise invalid_query(f"Expected BOOL, found {expression.type}")
        return expression.evaluate

    def coerced(self, node, type_name):
        """As for an assignment or an argument."""
        common, (expression, _) = self._alike([node, ("typed", type_name)])
        if common != type_name:
            raise invalid_query(f"A value of type {common} cannot be used as {type_name}")
        return expression.evaluate

    def order(self, terms):
        return [(ordered(self.compile(node)).evaluate, descending) for node, descending in terms]

    def _typed(self, type_name):
        return Expression(type_name, None)

    def _window(self, name, *_):
        raise invalid_query(f"Analytic function {name} is not allowed here")

    def _scalar_query(self, query):
        """It cannot name the outer row's columns."""
        relation = self._session.whole(query)
        if len(relation.columns) != 1:
            raise invalid_query("A scalar subquery must have one column")

        @functools.cache
        def value():
            rows = relation.rows()
            if len(rows) > 1:
                raise ValueError("Scalar subquery produced more than one element")
            return rows[0][0] if rows else None
        return Expression(relation.columns[0].type, lambda row: value())

    def _in_query(self, node, query):
        """The query cannot name the outer row's columns."""
        value, relation = self.compile(node), self._session.whole(query)
        if [column.type for column in relation.columns] != [value.type]:
            raise invalid_query("An IN subquery must have one column, of the value's type")
        found = functools.cache(lambda: {row[0] for row in relation.rows()})
        return _strict("BOOL", lambda one: one in found() or (None if None in found() else False),
                       [value])

    def _alike(self, nodes):
        expressions = [self.compile(node) for node in nodes]
        types = {expression.type for expression in expressions}
        common = supertype(
            expression.type for node, expression in zip(nodes, expressions)
            if node[0] != "literal" or not types & _COERCIONS.get(expression.type, set()))
        return common, [cast(expression, common) for expression in expressions]

    def _aggregate(self, name, *_):
        raise invalid_query(f"Aggregate function {name} is not allowed here")

    def _literal(self, type_name, value):
        return Expression(type_name, lambda row: value)

    def _column(self, path):
        """A column hides a function's parameter of the same name."""
        found = [at for at, field in enumerate(self.fields)
                 if path[:-1] in ((), (field.table,)) and field.name.lower() == path[-1].lower()]
        if len(found) > 1:
            raise invalid_query(f"Column name {path[-1]} is ambiguous")
        if found:
            return self._field(found[0])
        if path not in self._session.parameters:
            raise invalid_query(f"Unrecognized name: {'.'.join(path)}")
        return self._session.parameters[path]

    def _field(self, at):
        self._session.usage.add(self.fields[at].reads)
        return Expression(self.fields[at].type, operator.itemgetter(at))

    def _cast(self, node, type_name):
        return cast(self.compile(node), type_name)

    def _safe_cast(self, node, type_name):
        inner = self.compile(node)
        convert = cast(Expression(inner.type, lambda value: value), type_name).evaluate

        def attempt(value):
            try:
                return convert(value)
            except ValueError:
                return None
        return _strict(type_name, attempt, [inner])

    def _is_null(self, node):
        get = self.compile(node).evaluate
        return Expression("BOOL", lambda row: get(row) is None)

    def _compare(self, symbol, *sides):
        common, expressions = self._alike(sides)
        if not values.is_ordered(common):
            raise invalid_query(f"{symbol} is not defined for {common}")
        return _strict("BOOL", _COMPARISONS[symbol], expressions)

    def _arithmetic(self, symbol, *sides):
        common, expressions = self._alike(sides)
        if common not in values.NUMBERS:
            raise invalid_query(f"{symbol} is not defined for {common}")
        fit = {"INT64": values.int64, "FLOAT64": float, **_DECIMALS}[common]
        apply = (_EXACT_ARITHMETIC if common in _DECIMALS else _ARITHMETIC)[symbol]
        return _strict(common, lambda *both: fit(apply(*both)), expressions)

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

    def _array(self, nodes, declared=None):
        common, items = self._alike(nodes)
        if declared and supertype([common, declared]) != declared:
            raise invalid_query(f"An ARRAY<{declared}> cannot hold {common}")
        element = declared or common or "INT64"
        if values.element_type(element):
            raise invalid_query("Arrays of arrays are not supported")
        getters = [cast(item, element).evaluate for item in items]
        return Expression(f"ARRAY<{element}>", lambda row: tuple(get(row) for get in getters))

    def _in_unnest(self, node, array):
        wanted, items = self.compile(node), self.compile(array)
        element = values.element_type(items.type or "")
        if not element or not values.is_ordered(element):
            raise invalid_query(f"IN UNNEST is not defined for {items.type}")
        get = cast(wanted, supertype([wanted.type, element])).evaluate
        return Expression("BOOL", lambda row: get(row) in (items.evaluate(row) or ()))

    def _safe(self, node):
        """Only the function's own errors give NULL, and not those of its arguments."""
        return self._call(*node[1:], errors=ValueError)

    def _call(self, name, nodes, named=(), errors=()):
        if not nodes and name in self._session.circumstances:
            self._session.usage.cacheable = False
            return Expression(*self._session.circumstances[name])
        arguments = [self.compile(node) for node in nodes]
        function = sql_functions.find(name, [argument.type for argument in arguments])
        if unknown := set(dict(named)) - set(function.named):
            raise invalid_query(f"{name} has no argument {sorted(unknown)}")

        def call(*found):
            try:
                return function.call(*found, **dict(named))
            except errors:
                return None
        if function.strict:
            return _strict(function.type, call, arguments)
        return Expression(function.type, lambda row: call(*(a.evaluate(row) for a in arguments)))


class WindowScope(Scope):
    """For a SELECT's items and its QUALIFY, which get rows that `with_windows` has lengthened."""

    def __init__(self, fields, session):
        super().__init__(fields, session)
        self._plain = Scope(fields, session)
        self._windows = []

    def with_windows(self, rows):
        if self._windows:
            rows = [list(row) for row in rows]
        for compute, partition_by, order in self._windows:
            partitions = collections.defaultdict(list)
            for row in rows:
                partitions[tuple(key.evaluate(row) for key in partition_by)].append(row)
            for partition in partitions.values():
                for row, value in zip(partition, compute(sort_rows(partition, order))):
                    row.append(value)
        return rows

    def _window(self, name, argument, partition_by, order_by):
        keys = [ordered(self._plain.compile(node)) for node in partition_by]
        if any(key.type == "FLOAT64" for key in keys):
            raise invalid_query("Partitioning by expressions of type FLOAT64 is not allowed")
        if name != "ROW_NUMBER" and bool(order_by) != (name == "LEAD"):
            raise invalid_query(f"The window's ORDER BY does not suit {name}")
        inner = argument and self._plain.compile(argument)
        compute = {
            "ROW_NUMBER": lambda rows: range(1, len(rows) + 1),
            "COUNTIF": lambda rows: [sum(bool(inner.evaluate(row)) for row in rows)] * len(rows),
            "LEAD": lambda rows: [*map(inner.evaluate, rows[1:]), None],
        }[name]
        self._windows.append((compute, keys, self._plain.order(order_by)))
        return Expression(inner.type if name == "LEAD" else "INT64",
                          operator.itemgetter(len(self.fields) + len(self._windows) - 1))


class GroupScope(Scope):
    """For the items of an aggregating SELECT, which are functions of a list of rows."""

    def __init__(self, fields, session, group_by):
        super().__init__(fields, session)
        self._plain = Scope(fields, session)
        self._group_by = group_by

    def compile(self, node):
        if node not in self._group_by:
            return super().compile(node)
        inner = self._plain.compile(node)
        return Expression(inner.type, lambda rows: inner.evaluate(rows[0]))

    def _field(self, at):
        raise invalid_query(f"{self.fields[at].name} is neither grouped nor aggregated")

    def _aggregate(self, name, distinct, argument, order_by):
        inner, order = self._plain.compile(argument), self._plain.order(order_by)
        if distinct and not values.is_ordered(inner.type):
            raise invalid_query(f"DISTINCT is not defined for {inner.type}")
        type_name, fold = _aggregation(name, inner.type or "INT64")

        def evaluate(rows):
            picks_a_row = name.endswith("_BY")
            rows = [row for row in rows if not picks_a_row or order[0][0](row) is not None]
            found = [value for value in map(inner.evaluate, sort_rows(rows, order))
                     if picks_a_row or value is not None]
            if not found and not name.startswith("COUNT"):
                return None
            return fold(set(found) if distinct else found)
        return Expression(type_name, evaluate)
