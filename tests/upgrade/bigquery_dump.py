"""The BigQuery stand-in's datasets as lines of JSON, read and written through BigQuery's APIs.

A line is a dataset's name, a table's or view's resource, or a row of the table above it. No API
shows which keys were deleted, and BigQuery itself forgets them after two days.
"""

import base64
import json
from urllib.parse import quote

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from tests.bigquery.standin import definitions

SUFFIX = ".jsonl"
_SET_BY_THE_SERVICE = ("etag", "type", "location")
_Field = descriptor_pb2.FieldDescriptorProto
# By a column's type: its type in an append, and the reader of its text in a REST reply.
_ENCODINGS = {
    "BOOLEAN": (_Field.TYPE_BOOL, json.loads),
    "INTEGER": (_Field.TYPE_INT64, int),
    "TIMESTAMP": (_Field.TYPE_INT64, int),
    "FLOAT": (_Field.TYPE_DOUBLE, float),
    "BYTES": (_Field.TYPE_BYTES, base64.b64decode),
}
_AS_TEXT = (_Field.TYPE_STRING, str)


def _rows(rest, dataset, table):
    reply = rest.call("POST", "/queries", {
        "query": f"SELECT * FROM `{rest.project}.{dataset}.{table}`", "useLegacySql": False,
        "formatOptions": {"useInt64Timestamp": True}})
    assert reply["jobComplete"] and "pageToken" not in reply
    return [[cell["v"] for cell in row["f"]] for row in reply.get("rows", [])]


def dump(bigquery, datasets):
    rest, lines, views = bigquery.rest, list(datasets), []
    for dataset in datasets:
        for name in rest.tables(dataset, "TABLE"):
            lines += [rest.table(dataset, name), *_rows(rest, dataset, name)]
        views += [rest.table(dataset, name) for name in rest.tables(dataset, "VIEW")]
    # A union comes after the views that it reads.
    lines += sorted(views, key=lambda view: "UNION ALL" in view["view"]["query"])
    return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)


def _append(stand_in, table, rows):
    """Each row gets the sequence number that it had, which walferry repeats in `_version`."""
    columns = {field["name"]: _ENCODINGS.get(field["type"], _AS_TEXT)
               for field in table["schema"]["fields"]}
    columns |= {"_CHANGE_TYPE": _AS_TEXT, "_CHANGE_SEQUENCE_NUMBER": _AS_TEXT}
    version = list(columns).index("_version")
    file = descriptor_pb2.FileDescriptorProto(name="row.proto", syntax="proto2")
    descriptor = file.message_type.add(name="Row")
    for number, (name, (kind, _)) in enumerate(columns.items(), 1):
        descriptor.field.add(name=name, number=number, type=kind, label=_Field.LABEL_OPTIONAL)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    message = message_factory.MessageFactory(pool).GetPrototype(pool.FindMessageTypeByName("Row"))

    stream = "projects/{projectId}/datasets/{datasetId}/tables/{tableId}/streams/_default".format(
        **table["tableReference"])
    request = definitions.AppendRowsRequest(write_stream=stream)
    request.proto_rows.writer_schema.proto_descriptor.ParseFromString(
        descriptor.SerializeToString())
    for row in rows:
        cells = zip(columns.items(), [*row, "UPSERT", row[version]], strict=True)
        values = {name: read(text) for (name, (_, read)), text in cells if text is not None}
        request.proto_rows.rows.serialized_rows.append(message(**values).SerializeToString())
    with grpc.insecure_channel(stand_in.storage_endpoint.removeprefix("http://"),
                               options=[("grpc.enable_http_proxy", 0)]) as channel:
        [reply] = channel.stream_stream(
            f"/{definitions.PACKAGE}.BigQueryWrite/AppendRows",
            response_deserializer=definitions.AppendRowsResponse.FromString)(
                iter([request.SerializeToString()]),
                metadata=[("authorization", f"Bearer {stand_in.token}"),
                          ("x-goog-request-params", f"write_stream={quote(stream)}")])
    assert reply.HasField("append_result"), reply


def restore(bigquery, text):
    rest, tables = bigquery.rest, []
    for line in map(json.loads, text.splitlines()):
        if isinstance(line, str):
            rest.call("POST", "/datasets", {"datasetReference": {"datasetId": line}})
        elif isinstance(line, dict):
            tables.append((line, []))
        else:
            tables[-1][1].append(line)
    for table, rows in tables:
        rest.call("POST", f"/datasets/{table['tableReference']['datasetId']}/tables",
                  {key: value for key, value in table.items() if key not in _SET_BY_THE_SERVICE})
        if rows:
            _append(bigquery.stand_in, table, rows)


def state(bigquery, dataset):
    return bigquery.rest.query(
        f"SELECT `key`, `value` FROM `{bigquery.rest.project}.{dataset}.state`")
