"""Has ZetaSQL, the analyzer behind GoogleSQL, check the SQL that the stand-in has recorded.

The stand-in is ours, and may take what BigQuery would not. ZetaSQL knows the language, the
functions and their types. It does not know BigQuery's options, limits or permissions.
"""

import json
import re
import subprocess
from pathlib import Path

from tests.bigquery.client import WALFERRY
from tests.support.system import CACHE

PYTHON = CACHE / "zetasql/bin/python"
# The digits in names and values, which alone set many statements apart.
_INCIDENTAL = re.compile(r"[0-9a-fA-F]{8,}|\b\d+\b")


def sent_by_walferry(stand_in):
    """One of each form that it has sent since `records_sql` was set."""
    return list({_INCIDENTAL.sub("0", json.dumps(record)): record
                 for record in stand_in.recorded_sql() if record["member"] == WALFERRY}.values())


def _statement(record):
    """A view or a function, which REST makes from its parts, as the statement that would."""
    parameters = ", ".join(f"`{each['name']}` {each['dataType']['typeKind']}"
                           for each in record["arguments"])
    start = {"statement": "", "view": "CREATE VIEW v AS ",
             "function": f"CREATE TABLE FUNCTION f({parameters}) AS "}[record["kind"]]
    return {"sql": start + record["sql"], "catalog": record["catalog"]}


def _comparable(columns):
    """A column with no name gets one, by different rules."""
    return [(None if re.fullmatch(r"\$\w+|f\d+_", name) else name, kind) for name, kind in columns]


def _objection(record, verdict):
    if "error" in verdict:
        return verdict["error"]
    ours, theirs = _comparable(record["columns"]), _comparable(verdict["columns"])
    return None if not ours or ours == theirs else f"The columns are {theirs}, and not {ours}"


def objections(records):
    """For each, why ZetaSQL refuses it or finds other columns than the stand-in did, or None."""
    assert PYTHON.exists(), "ZetaSQL is missing: run `scripts/install test`"
    verdicts = json.loads(subprocess.check_output(
        [PYTHON, "-I", Path(__file__).with_name("zetasql_main.py")],
        input=json.dumps([_statement(record) for record in records]), text=True))
    return [_objection(*pair) for pair in zip(records, verdicts, strict=True)]


def assert_sound(records):
    found = [f"{objection}\n{record['sql']}"
             for record, objection in zip(records, objections(records)) if objection]
    assert not found, "\n\n".join(found)
