"""Small tables for the stand-in's own tests, made and filled through BigQuery's APIs."""

import itertools
from urllib.parse import quote

import grpc
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from tests.bigquery.client import PROJECT, TESTER
from tests.bigquery.rest_client import RestError
from tests.bigquery.standin import definitions

FIELDS = [{"name": "id", "type": "INT64"}, {"name": "v", "type": "STRING"}]
_NUMBERS = itertools.count(1)
_Field = descriptor_pb2.FieldDescriptorProto
_TYPES = {int: _Field.TYPE_INT64, str: _Field.TYPE_STRING, bytes: _Field.TYPE_BYTES}


def refused(complaint):
    return pytest.raises(RestError, match=complaint)


def _request(stream, rows):
    file = descriptor_pb2.FileDescriptorProto(name="row.proto", syntax="proto2")
    descriptor = file.message_type.add(name="Row")
    for number, (name, value) in enumerate(rows[0].items(), 1):
        descriptor.field.add(name=name, number=number, type=_TYPES[type(value)],
                             label=_Field.LABEL_OPTIONAL)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    message = message_factory.MessageFactory(pool).GetPrototype(pool.FindMessageTypeByName("Row"))
    request = definitions.AppendRowsRequest(write_stream=stream)
    request.proto_rows.writer_schema.proto_descriptor.ParseFromString(
        descriptor.SerializeToString())
    request.proto_rows.rows.serialized_rows.extend(
        message(**row).SerializeToString() for row in rows)
    return request.SerializeToString()


class Sample:
    """A new dataset. In SQL, {} stands for it."""

    def __init__(self, service, **settings):
        self.service, self.rest, self.name = service, service.rest, f"d{next(_NUMBERS)}"
        self.path = f"/datasets/{self.name}"
        self.rest.call("POST", "/datasets",
                       {"datasetReference": {"datasetId": self.name}, **settings})

    def table(self, name, **body):
        keyed = {"schema": {"fields": FIELDS},
                 "tableConstraints": {"primaryKey": {"columns": ["id"]}}}
        return self.rest.call("POST", f"{self.path}/tables", {
            "tableReference": {"projectId": PROJECT, "datasetId": self.name, "tableId": name},
            **({} if "view" in body else keyed), **body})

    def view(self, name, sql):
        self.table(name, view={"query": self._in_place(sql), "useLegacySql": False})

    def patch(self, name, by=None, **body):
        return (by or self.rest).call("PATCH", f"{self.path}/tables/{name}", body)

    def _in_place(self, sql):
        return sql.replace("{}", f"`{PROJECT}`.{self.name}")

    def query(self, sql, by=None):
        return (by or self.rest).query(self._in_place(sql))

    def start(self, sql, **options):
        """The reply of jobs.query."""
        return self.rest.call("POST", "/queries",
                              {"query": self._in_place(sql), "useLegacySql": False, **options})

    def job(self, sql, **options):
        self.start(sql, **options)
        return self.service.jobs()[-1]

    def upsert(self, table, *rows, names=("id", "v"), change="UPSERT", by=TESTER):
        """Returns why the rows were refused, or an empty text."""
        return next(self.call(table, [rows], names, change, by))

    def call(self, table, batches, names=("id", "v"), change="UPSERT", by=TESTER):
        """The same for each batch of one call, which ends when `batches` does."""
        stream = f"projects/{PROJECT}/datasets/{self.name}/tables/{table}/streams/_default"
        requests = (_request(stream, [{**dict(zip(names, row)), "_CHANGE_TYPE": change}
                                      for row in rows]) for rows in batches)
        metadata = [("authorization", f"Bearer {self.service.token_of(by)}"),
                    ("x-goog-request-params", f"write_stream={quote(stream)}")]
        with grpc.insecure_channel(self.service.storage_endpoint.removeprefix("http://"),
                                   options=[("grpc.enable_http_proxy", 0)]) as channel:
            try:
                for reply in channel.stream_stream(
                        f"/{definitions.PACKAGE}.BigQueryWrite/AppendRows",
                        response_deserializer=definitions.AppendRowsResponse.FromString)(
                            requests, metadata=metadata):
                    yield reply.error.message + "".join(row.message for row in reply.row_errors)
            except grpc.RpcError as error:
                yield f"{error.code().name}: {error.details()}"
