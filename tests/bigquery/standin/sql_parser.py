"""Parses a small part of GoogleSQL into tuples whose first item names the kind of node."""

import re
from typing import NamedTuple

from . import values
from .errors import invalid_query
from .interval import UNITS, Interval

_TOKEN = re.compile(r"""
    (?P<space>\s+|--[^\n\r]*)
  | (?P<number>\d+(?:\.\d+)?)
  | (?P<word>[A-Za-z_]\w*)
  | `(?P<quoted>(?:[^`\\\n\r]|\\.)+)`
  | (?P<quote>['"])(?P<string>(?:(?!(?P=quote))[^\\\n\r]|\\.)*)(?P=quote)
  | (?P<symbol>=>|<=|>=|!=|<>|[-+(),.*=<>\[\]])
""", re.VERBOSE | re.ASCII)
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|.)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\", "'": "'", '"': '"', "`": "`"}
_RESERVED = set("""
    ALL AND ANY ARRAY AS ASC AT BETWEEN BY CASE CAST COLLATE CREATE CROSS CURRENT DEFAULT DESC
    DISTINCT ELSE END ENUM EXCEPT EXISTS FALSE FOR FROM FULL GROUP HASH HAVING IF IGNORE IN INNER
    INTERVAL INTO IS JOIN LEFT LIKE LIMIT MERGE NEW NO NOT NULL NULLS OF ON OR ORDER OVER PARTITION
    QUALIFY RANGE RIGHT ROWS SELECT SET STRUCT THEN TO TRUE UNION UNNEST USING WHEN WHERE WINDOW
    WITH""".split())
_CONSTANTS = {"NULL": (None, None), "TRUE": ("BOOL", True), "FALSE": ("BOOL", False)}
_AGGREGATES = ("COUNT", "COUNTIF", "SUM", "AVG", "MIN", "MAX", "ARRAY_CONCAT_AGG")


class Source(NamedTuple):
    """One item of a FROM, which is joined with those before it."""

    node: tuple  # A "table", "subquery", "function" or "unnest".
    alias: str
    outer_on: tuple = None  # The condition of a LEFT JOIN.


class Select(NamedTuple):
    items: list  # Of (expression, alias). A ("star", table's alias, names left out) is one too.
    sources: list
    where: tuple
    group_by: list
    qualify: tuple


class Query(NamedTuple):
    selects: list
    order_by: list  # Of (column or place from 1, descending).
    limit: int


class Alteration(NamedTuple):
    table: tuple
    optional: bool
    dropped: list = ()  # Of (column, whether it may be missing).
    staleness: Interval = None  # What is set if nothing is dropped.


class TemporaryTable(NamedTuple):
    replaces: bool
    table: tuple
    clustering: list
    query: Query


class SessionEnd(NamedTuple):
    pass


class NewPolicy(NamedTuple):
    replaces: bool
    optional: bool
    name: str
    table: tuple
    grantees: list
    predicate: str


class DroppedPolicy(NamedTuple):
    optional: bool
    name: str  # None for all.
    table: tuple


class Mutation(NamedTuple):
    table: tuple
    alias: str = None
    where: tuple = None  # None for a MERGE or a TRUNCATE, which are not run.
    assignments: list = None  # Of (column, expression); None for a DELETE.


def _unescape(match):
    escape = match[1]
    if len(escape) > 1:
        return chr(int(escape[1:], 16))
    if escape not in _ESCAPED:
        raise invalid_query(f"Syntax error: Illegal escape sequence: \\{escape}")
    return _ESCAPED[escape]


def _tokens(text):
    """Each one's kind and text, and where it ends."""
    position = 0
    while position < len(text):
        match = _TOKEN.match(text, position)
        if not match:
            raise invalid_query(f"Syntax error at {text[position:position + 20]!r}")
        position = match.end()
        if match.lastgroup != "space":
            yield (match.lastgroup, _ESCAPE.sub(_unescape, match[match.lastgroup])), position
    yield ("end", ""), position


class _Parser:
    def __init__(self, text):
        self._text = text
        self._tokens, self._ends = map(list, zip(*_tokens(text)))
        self._at = 0

    def _unexpected(self):
        return invalid_query(f"Syntax error: Unexpected {self._tokens[self._at]}; the stand-in "
                             "knows only a small part of GoogleSQL")

    def _accept(self, *words):
        ahead = self._tokens[self._at:self._at + len(words)]
        if [text.upper() for kind, text in ahead if kind in ("word", "symbol")] != list(words):
            return False
        self._at += len(words)
        return True

    def _expect(self, *words):
        if not self._accept(*words):
            raise self._unexpected()

    def _take(self, *kinds):
        kind, text = self._tokens[self._at]
        if kind not in kinds:
            raise self._unexpected()
        self._at += 1
        return text

    def _list(self, item, *separator):
        items = [item()]
        while self._accept(*(separator or ",")):
            items.append(item())
        return items

    def _closed(self, result, closer=")"):
        self._expect(closer)
        return result

    def _name(self):
        kind, text = self._tokens[self._at]
        if kind == "word" and text.upper() in _RESERVED:
            raise self._unexpected()
        return self._take("word", "quoted")

    def _path(self):
        return tuple(".".join(self._list(self._name, ".")).rsplit(".", 2))

    def statement(self):
        if self._accept("MERGE") or self._accept("TRUNCATE", "TABLE"):
            return Mutation(self._path())
        if self._accept("DELETE", "FROM"):
            result = Mutation(self._path(), self._closed(self._alias(), "WHERE"), self._or())
        elif self._accept("UPDATE"):
            result = self._update()
        elif self._accept("CREATE"):
            replaces = self._accept("OR", "REPLACE")
            is_table = self._accept("TEMP", "TABLE")
            result = (self._temporary_table if is_table else self._new_policy)(replaces)
        elif self._accept("CALL", "BQ", ".", "ABORT_SESSION", "(", ")"):
            result = SessionEnd()
        elif self._accept("DROP"):
            result = self._dropped_policy()
        else:
            result = self._alter() if self._accept("ALTER", "TABLE") else self._query()
        self._take("end")
        return result

    def expression(self):
        result = self._or()
        self._take("end")
        return result

    def _update(self):
        table, alias = self._path(), self._closed(self._alias(), "SET")
        assignments = self._list(lambda: (self._closed(self._name(), "="), self._or()))
        self._expect("WHERE")
        return Mutation(table, alias, self._or(), assignments)

    def _alter(self):
        optional, table = self._accept("IF", "EXISTS"), self._path()
        if not self._accept("SET", "OPTIONS", "(", "MAX_STALENESS", "="):
            return Alteration(table, optional, self._list(self._dropped_column))
        value = self._closed(self._atom())
        if value[:2] not in (("literal", "INTERVAL"), ("literal", None)):
            raise invalid_query("max_staleness must be an INTERVAL or NULL")
        return Alteration(table, optional, staleness=value[2])

    def _dropped_column(self):
        self._expect("DROP", "COLUMN")
        optional = self._accept("IF", "EXISTS")
        return self._name(), optional

    def _temporary_table(self, replaces):
        table = self._path()
        clustering = self._list(self._name) if self._accept("CLUSTER", "BY") else []
        self._expect("AS")
        return TemporaryTable(replaces, table, clustering, self._query())

    def _new_policy(self, replaces):
        self._expect("ROW", "ACCESS", "POLICY")
        optional = not replaces and self._accept("IF", "NOT", "EXISTS")
        name, table, grantees = self._closed(self._name(), "ON"), self._path(), []
        if self._accept("GRANT", "TO", "("):
            grantees = self._closed(self._list(lambda: self._take("string")))
        self._expect("FILTER", "USING", "(")
        start = self._ends[self._at - 1]
        self._or()
        predicate = self._closed(self._text[start:self._ends[self._at - 1]].strip())
        return NewPolicy(replaces, optional, name, table, grantees, predicate)

    def _dropped_policy(self):
        if self._accept("ALL", "ROW", "ACCESS", "POLICIES", "ON"):
            return DroppedPolicy(False, None, self._path())
        self._expect("ROW", "ACCESS", "POLICY")
        return DroppedPolicy(self._accept("IF", "EXISTS"), self._closed(self._name(), "ON"),
                             self._path())

    def _query(self):
        selects = self._list(self._select, "UNION", "ALL")
        order_by = []
        if self._accept("ORDER", "BY"):
            order_by = self._list(lambda: (self._place() or self._name(), self._accept("DESC")))
        limit = int(self._take("number")) if self._accept("LIMIT") else None
        return Query(selects, order_by, limit)

    def _place(self):
        return int(self._take("number")) if self._tokens[self._at][0] == "number" else None

    def _alias(self):
        return self._name() if self._accept("AS") else None

    def _select(self):
        self._expect("SELECT")
        items = self._list(self._item)
        sources = self._sources() if self._accept("FROM") else []
        where = self._or() if sources and self._accept("WHERE") else None

        def group():
            return items[place - 1][0] if (place := self._place()) else self._or()
        group_by = self._list(group) if sources and self._accept("GROUP", "BY") else []
        qualify = self._or() if sources and self._accept("QUALIFY") else None
        return Select(items, sources, where, group_by, qualify)

    def _item(self):
        qualified = self._tokens[self._at + 1:self._at + 3] == [("symbol", "."), ("symbol", "*")]
        table = self._closed(self._name(), ".") if qualified else None
        if not self._accept("*"):
            return self._or(), self._alias()
        left_out = self._closed(self._list(self._name)) if self._accept("EXCEPT", "(") else []
        return ("star", table, left_out), None

    def _sources(self):
        sources = [self._source()]
        while True:
            if self._accept(",") or self._accept("CROSS", "JOIN"):
                sources.append(self._source())
            elif self._accept("LEFT", "JOIN"):
                sources.append(self._closed(self._source(), "ON")._replace(outer_on=self._or()))
            else:
                return sources

    def _source(self):
        if self._accept("UNNEST", "("):
            return Source(("unnest", self._closed(self._or())), self._alias())
        if self._accept("("):
            return Source(("subquery", self._closed(self._query())), self._alias())
        path = self._path()
        if self._accept("("):
            return Source(("function", path, self._closed(self._list(self._or))), self._alias())
        return Source(("table", path), self._alias())

    def _or(self):
        terms = self._list(self._and, "OR")
        return terms[0] if len(terms) == 1 else ("logic", True, terms)

    def _and(self):
        terms = self._list(self._not, "AND")
        return terms[0] if len(terms) == 1 else ("logic", False, terms)

    def _not(self):
        return ("call", "NOT", [self._not()]) if self._accept("NOT") else self._comparison()

    def _comparison(self):
        left = self._sum()
        for operator in ("=", "!=", "<>", "<", "<=", ">", ">="):
            if self._accept(operator):
                return ("compare", operator, left, self._sum())
        if self._accept("BETWEEN"):
            return ("logic", False, [("compare", ">=", left, self._closed(self._sum(), "AND")),
                                     ("compare", "<=", left, self._sum())])
        if self._accept("IS", "NULL"):
            return ("is_null", left)
        if self._accept("IS", "NOT", "NULL"):
            return ("call", "NOT", [("is_null", left)])
        if self._accept("IN", "UNNEST", "("):
            return ("in_unnest", left, self._closed(self._or()))
        if self._accept("NOT", "IN", "("):
            return ("call", "NOT", [self._in(left)])
        return self._in(left) if self._accept("IN", "(") else left

    def _in(self, left):
        if self._tokens[self._at] == ("word", "SELECT"):
            return ("in_query", left, self._closed(self._query()))
        choices = self._closed(self._list(self._or))
        return ("logic", True, [("compare", "=", left, choice) for choice in choices])

    def _order(self):
        if not self._accept("ORDER", "BY"):
            return []
        return self._list(lambda: (self._or(), self._accept("DESC")))

    def _window(self, name, argument):
        """After OVER and its opening parenthesis."""
        partition_by = self._list(self._or) if self._accept("PARTITION", "BY") else []
        return self._closed(("window", name, argument, partition_by, self._order()))

    def _sum(self):
        node = self._product()
        while self._tokens[self._at] in (("symbol", "+"), ("symbol", "-")):
            node = ("arithmetic", self._take("symbol"), node, self._product())
        return node

    def _product(self):
        node = self._primary()
        while self._accept("*"):
            node = ("arithmetic", "*", node, self._primary())
        return node

    def _primary(self):
        node = self._atom()
        while self._accept("["):
            name = self._closed(self._take("word").upper(), "(")
            node = self._closed(("call", name, [node, self._closed(self._or())]), "]")
        return node

    def _elements(self):
        return [] if self._accept("]") else self._closed(self._list(self._or), "]")

    def _interval(self):
        amount, unit = int(self._take("number")), self._take("word").upper()
        if unit not in UNITS:
            raise self._unexpected()
        return ("literal", "INTERVAL", Interval.of(amount, unit))

    def _atom(self):
        kind, text = self._tokens[self._at]
        if kind == "string":
            return ("literal", "STRING", self._take(kind))
        if kind == "number" or self._accept("-"):
            number = ("" if kind == "number" else "-") + self._take("number")
            return ("literal", "FLOAT64", float(number)) if "." in number else (
                "literal", "INT64", int(number))
        if kind == "word" and text.upper() in _CONSTANTS:
            return ("literal", *_CONSTANTS[self._take(kind).upper()])
        if self._accept("("):
            is_query = self._tokens[self._at] == ("word", "SELECT")
            return self._closed(("scalar_query", self._query()) if is_query else self._or())
        if self._accept("["):
            return ("array", self._elements())
        if self._accept("ARRAY", "<"):
            element = self._closed(self._closed(self._type(), ">"), "[")
            return ("array", self._elements(), element)
        if self._accept("INTERVAL"):
            return self._interval()
        if self._accept("CASE"):
            return self._case()
        if self._accept("SAFE", "."):
            return ("safe", self._function(self._closed(self._take("word").upper(), "(")))
        if kind == "word" and self._tokens[self._at + 1] == ("symbol", "("):
            return self._call(self._take(kind).upper())
        return ("column", tuple(self._list(self._name, ".")))

    def _case(self):
        subject = None if self._tokens[self._at][1].upper() == "WHEN" else self._or()
        branches = []
        while self._accept("WHEN"):
            test = self._closed(self._or(), "THEN")
            branches.append((("compare", "=", subject, test) if subject else test, self._or()))
        if not branches:
            raise self._unexpected()
        otherwise = self._or() if self._accept("ELSE") else ("literal", None, None)
        return self._closed(("case", branches, otherwise), "END")

    def _call(self, name):
        self._expect("(")
        if name in ("CAST", "SAFE_CAST"):
            return self._closed((name.lower(), self._closed(self._or(), "AS"), self._type()))
        if name == "EXTRACT":
            part = self._closed(self._take("word").upper(), "FROM")
            return self._closed(("call", f"EXTRACT {part}", [self._or()]))
        if name in ("ROW_NUMBER", "LEAD"):
            argument = self._or() if name == "LEAD" else None
            self._expect(")", "OVER", "(")
            return self._window(name, argument)
        if name in (*_AGGREGATES, "MIN_BY", "MAX_BY", "ARRAY_AGG"):
            return self._aggregate(name)
        node = self._function(name)
        arguments = node[2]
        if name == "IF" and len(arguments) == 3:
            return ("case", [tuple(arguments[:2])], arguments[2])
        if name == "NULLIF" and len(arguments) == 2:
            return ("case", [(("compare", "=", *arguments), ("literal", None, None))], arguments[0])
        return ("coalesce", arguments) if name == "COALESCE" else node

    def _aggregate(self, name):
        """After its opening parenthesis."""
        if name in ("MIN_BY", "MAX_BY"):
            return self._closed(("aggregate", name, False, self._closed(self._or(), ","),
                                 [(self._or(), name == "MAX_BY")]))
        if name == "ARRAY_AGG":
            argument = self._or()
            self._expect("IGNORE", "NULLS")
            return self._closed(("aggregate", name, False, argument, self._order()))
        if name == "COUNT" and self._accept("*", ")"):
            return ("aggregate", name, False, ("literal", "INT64", 1), [])
        distinct, argument = self._accept("DISTINCT"), self._closed(self._or())
        if name == "COUNTIF" and self._accept("OVER", "("):
            return self._window(name, argument)
        return ("aggregate", name, distinct, argument, [])

    def _function(self, name):
        """After its opening parenthesis. A named argument is a literal, and follows the others."""
        arguments, named = [], []

        def argument():
            if self._tokens[self._at + 1:self._at + 2] == [("symbol", "=>")]:
                key, value = self._closed(self._take("word").lower(), "=>"), self._atom()
                if value[0] != "literal":
                    raise self._unexpected()
                named.append((key, value[2]))
            elif named:
                raise self._unexpected()
            else:
                arguments.append(self._or())
        if not self._accept(")"):
            self._closed(self._list(argument))
        return ("call", name, arguments, named)

    def _type(self):
        if self._accept("ARRAY", "<"):
            return self._closed(f"ARRAY<{self._type()}>", ">")
        if self._tokens[self._at][1].upper() not in values.TYPES | {"GEOGRAPHY"}:
            raise self._unexpected()
        return self._take("word").upper()


def parse(text):
    return _Parser(text).statement()


def parse_expression(text):
    return _Parser(text).expression()
