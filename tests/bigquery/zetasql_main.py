"""Analyzes statements with ZetaSQL. It runs in the environment that `scripts/install` makes.

Reads a JSON list of what the stand-in has recorded. Writes one with, for each, either `error` or
the names and types of its `columns`.
"""

import json
import sys

import wasmtime
from google.protobuf.internal import api_implementation
from zetasql.core import wasm_client
from zetasql.core.exceptions import ServerError
from zetasql.wasi import get_wasm_path
from zetasql.wasi._pb2.zetasql.local_service import local_service_pb2
from zetasql.wasi._pb2.zetasql.public import function_pb2, options_pb2, type_pb2

# Only what BigQuery documents. With more, ZetaSQL would take array equality, for one.
FEATURES = """
    ANALYTIC_FUNCTIONS BIGNUMERIC_TYPE CIVIL_TIME CREATE_TABLE_CLUSTER_BY CREATE_TABLE_FUNCTION
    CREATE_TABLE_NOT_NULL CREATE_TABLE_PARTITION_BY DATE_TIME_CONSTRUCTORS
    EXTENDED_DATE_TIME_SIGNATURES EXTENDED_GEOGRAPHY_PARSERS GEOGRAPHY HAVING_IN_AGGREGATE
    INTERVAL_TYPE IS_DISTINCT JSON_CONSTRUCTOR_FUNCTIONS JSON_MUTATOR_FUNCTIONS JSON_TYPE
    NAMED_ARGUMENTS NULL_HANDLING_MODIFIER_IN_AGGREGATE NUMERIC_TYPE ORDER_BY_IN_AGGREGATE QUALIFY
    SAFE_FUNCTION_CALL SELECT_STAR_EXCEPT_REPLACE TABLE_VALUED_FUNCTIONS UNENFORCED_PRIMARY_KEYS
""".split()


def start():
    """Compiling ZetaSQL takes most of a minute, and the package has no setting to cache that."""
    config = wasmtime.Config()
    config.cranelift_opt_level = "none"
    config.cache = True
    wasm_client.Config = lambda: config
    # A view's tree is deeper than protobuf allows by default.
    api_implementation._c_module.SetAllowOversizeProtos(True)
    return wasm_client.WasmClient(get_wasm_path())


def set_type(proto, name):
    if name.startswith("ARRAY<"):
        proto.type_kind = type_pb2.TYPE_ARRAY
        set_type(proto.array_type.element_type, name[6:-1])
    else:
        proto.type_kind = type_pb2.TypeKind.Value("TYPE_" + name.replace("FLOAT64", "DOUBLE"))


def type_name(proto):
    if proto.type_kind == type_pb2.TYPE_ARRAY:
        return f"ARRAY<{type_name(proto.array_type.element_type)}>"
    return type_pb2.TypeKind.Name(proto.type_kind)[5:].replace("DOUBLE", "FLOAT64")


def add_relation(catalog, relation):
    *folders, name = relation["name"]
    for folder in folders:
        catalog = next((each for each in catalog.catalog if each.name == folder),
                       None) or catalog.catalog.add(name=folder)
    if "arguments" in relation:
        function = catalog.custom_tvf.add(
            name_path=[name], type=function_pb2.FunctionEnums.FIXED_OUTPUT_SCHEMA_TVF)
        for argument in relation["arguments"]:
            added = function.signature.argument.add(kind=function_pb2.ARG_TYPE_FIXED,
                                                    num_occurrences=1)
            set_type(added.type, argument["dataType"]["typeKind"])
        function.signature.return_type.kind = function_pb2.ARG_TYPE_RELATION
        columns = function.signature.return_type.options.relation_input_schema.column
    else:
        columns = catalog.table.add(name=name).column
    for column, kind in relation["columns"]:
        set_type(columns.add(name=column).type, kind)


def request_for(statement):
    request = local_service_pb2.AnalyzeRequest(sql_statement=statement["sql"])
    language = request.options.language_options
    language.product_mode = options_pb2.PRODUCT_EXTERNAL
    language.enabled_language_features.extend(f"FEATURE_{name}" for name in FEATURES)
    language.reserved_keywords.append("QUALIFY")
    request.options.error_message_mode = options_pb2.ERROR_MESSAGE_ONE_LINE
    catalog = request.simple_catalog
    catalog.builtin_function_options.language_options.CopyFrom(language)
    for relation in statement["catalog"]:
        add_relation(catalog, relation)
    ending = catalog.catalog.add(name="BQ").procedure.add(name_path=["ABORT_SESSION"])
    # It returns nothing, but ZetaSQL stops at a call of a procedure that is declared so.
    set_type(ending.signature.return_type.type, "INT64")
    return request


def output_columns(node):
    """Those of a resolved statement, which its class or one of its parents may have."""
    for field, value in node.ListFields():
        if field.name == "output_column_list":
            return [[each.name, type_name(each.column.type)] for each in value]
    for field, value in node.ListFields():
        if field.name == "parent" or field.containing_oneof:
            return output_columns(value)
    return []


def analyze(client, statement):
    try:
        response = client.call_grpc_func("ZetaSqlLocalService_Analyze", request_for(statement),
                                         local_service_pb2.AnalyzeResponse)
    except ServerError as error:
        return {"error": error.message}
    return {"columns": output_columns(response.resolved_statement)}


def main():
    client = start()
    json.dump([analyze(client, statement) for statement in json.load(sys.stdin)], sys.stdout)


main()
