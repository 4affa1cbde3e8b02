"""The gRPC side: AppendRows on the default stream."""

import concurrent.futures
import contextlib
import itertools
import pathlib
import queue
import re
import threading
import time
import urllib.parse

import grpc

from . import definitions, values
from .decoder import Decoder, ExtraFields, SchemaError
from .errors import Refusal

_STREAM = re.compile(r"projects/([^/]+)/datasets/([^/]+)/tables/([^/]+)/streams/_default")
_REQUEST_LIMIT = 20_000_000
_LISTED_ROW_ERRORS = 10
_YEAR = 365 * 86400
_SECONDS = {"TIMESTAMP": lambda micros: micros / 1e6, "DATE": lambda days: days * 86400,
            "DATETIME": lambda value: (value - values.EPOCH).total_seconds()}
Code = grpc.StatusCode


class _Failure(Exception):
    """Fails one request, or the whole call."""

    def __init__(self, code, text, ends_call=False, storage_code=None, rows=()):
        super().__init__(text)
        self.code, self.ends_call, self.storage_code, self.rows = (
            code, ends_call, storage_code, rows)

    def response(self):
        response = definitions.AppendRowsResponse()
        response.error.code = self.code.value[0]
        response.error.message = str(self)
        if self.storage_code:
            detail = definitions.StorageError(code=self.storage_code, error_message=str(self))
            response.error.details.add(
                type_url=f"type.googleapis.com/{detail.DESCRIPTOR.full_name}",
                value=detail.SerializeToString())
        for index, text in self.rows[:_LISTED_ROW_ERRORS]:
            response.row_errors.add(index=index, code="FIELDS_ERROR", message=text)
        return response

    def end(self, context):
        if self.code != Code.OK:
            status = self.response().error.SerializeToString()
            context.set_trailing_metadata([("grpc-status-details-bin", status)])
            context.abort(self.code, str(self))


def _caller(auth, headers):
    try:
        return auth.member(headers, "bigquery", "bigquery.insertdata")
    except Refusal as refusal:
        code = Code.UNAUTHENTICATED if refusal.status == 401 else Code.PERMISSION_DENIED
        raise _Failure(code, str(refusal), True) from refusal


def _find_table(store, member, stream):
    match = _STREAM.fullmatch(stream)
    if not match:
        raise _Failure(Code.INVALID_ARGUMENT, f"Not a default stream: {stream!r}", True)
    if not store.access.allows(member, "tables.updateData", match.groups()):
        raise _Failure(Code.PERMISSION_DENIED, "Permission 'TABLES_UPDATE_DATA' denied on resource "
                       f"'{stream}' (or it may not exist).", True)
    table = store.find(match.groups())
    if table is None or store.control.now() < table.visible_at:
        raise _Failure(Code.NOT_FOUND, f"Requested entity was not found. Entity: {stream}", True,
                       "TABLE_NOT_FOUND")
    if table.query is not None:
        raise _Failure(Code.INVALID_ARGUMENT, "A view cannot be written to", True)
    return table


def _describe(columns, table_schema):
    for column in columns:
        field = values.field_resource(*column)
        scalar = values.element_type(column.type) or column.type
        table_schema.fields.add(name=column.name, mode=field["mode"],
                                type="DOUBLE" if scalar == "FLOAT64" else scalar)


def _partition_check(table, now):
    """The function that refuses a row for the time in its partitioning column, if there is one."""
    at = table.partitioned_by
    seconds = at is not None and _SECONDS.get(table.columns[at].type)

    def check(row):
        if row[at] is not None and not -10 * _YEAR <= seconds(row[at]) - now <= _YEAR:
            raise ValueError("The partition is over ten years ago, or over one year ahead")
    return seconds and check


def _apply(table, changes):
    # The service takes such a mixture, and then applies it in no certain order.
    sections = {len(change[1]) for change in changes} | {table.sections} - {None}
    if len(sections) > 1:
        raise _Failure(Code.INVALID_ARGUMENT, "Sequence numbers of different forms")
    table.sections = sections.pop()
    table.apply(changes)


class _Call:
    """One thread stores requests as they come, and another answers each when its reply is due."""

    def __init__(self, service, context):
        self._store, self._auth, self._control = service.store, service.auth, service.control
        self._context = context
        self._headers = dict(context.invocation_metadata())
        self._replies = queue.SimpleQueue()
        self._stream = self._table = self._descriptor = self._decoder = None
        # The columns as of the first request: a call never learns of later ones.
        self._columns = self._announced = None
        self._drops = 0  # How many of the table's dropped columns those have lost.
        self._received = self._answered = 0
        self._number, self._member = next(service.numbers), None
        self._open_on_table = contextlib.ExitStack()

    def run(self, requests):
        self._control.count("calls")
        with self._control.gauge("most_calls") as calls:
            if calls > self._control.settings.call_quota:
                self._control.count("refused_calls")
                self._context.abort(Code.RESOURCE_EXHAUSTED, "Exceeds 'Concurrent connections' "
                                    "quota")
            yield from self._converse(requests)

    def _converse(self, requests):
        threading.Thread(target=self._receive, args=(requests,), daemon=True).start()
        while True:
            try:
                due, reply, watched = self._replies.get(timeout=self._control.settings.idle_timeout)
            except queue.Empty:
                self._control.count("idle_calls")
                self._context.abort(Code.ABORTED, "Closing the stream because it is inactive")
            time.sleep(max(0, due - time.monotonic()))
            if isinstance(reply, _Failure):
                reply.end(self._context)
                return
            self._answered += 1
            if watched is not None:
                self._control.logs["acknowledgements"].append(
                    (time.time(), self._table.path[1], watched))
            yield reply

    def _receive(self, requests):
        ending = _Failure(Code.INTERNAL, "The stand-in failed; see its output")
        try:
            for request in requests:
                self._received += 1
                self._control.peak("most_in_flight", self._received - self._answered)
                if bandwidth := self._control.settings.call_bandwidth:
                    time.sleep(request.ByteSize() / bandwidth)
                self._reply(*self._answer(request))
            ending = _Failure(Code.OK, "")
        except _Failure as failure:
            ending = failure
        except grpc.RpcError:
            ending = _Failure(Code.OK, "")
        finally:
            self._open_on_table.close()
            self._reply(ending, None)

    def _reply(self, reply, watched):
        self._replies.put((time.monotonic() + self._control.settings.reply_delay, reply, watched))

    def _answer(self, request):
        try:
            self._admit(request)
            watched = self._append_or_fail(request)
        except _Failure as failure:
            if failure.ends_call:
                raise
            return failure.response(), None
        response = definitions.AppendRowsResponse(write_stream=self._stream)
        response.append_result.SetInParent()
        known = self._table.columns_known_to_appends()
        if known != self._announced:
            self._announced = known
            _describe(known, response.updated_schema)
        return response, watched

    def _admit(self, request):
        self._member = _caller(self._auth, self._headers)
        if request.ByteSize() >= _REQUEST_LIMIT:
            raise _Failure(Code.INVALID_ARGUMENT, "The request is too large", True)
        if self._stream is None:
            self._open(request)
        elif request.write_stream not in ("", self._stream):
            raise _Failure(Code.INVALID_ARGUMENT, "The stand-in takes one table per call", True)
        if _find_table(self._store, self._member, self._stream) is not self._table:
            raise _Failure(Code.NOT_FOUND, f"Table is re-created. Entity: {self._stream}", True)
        if request.HasField("offset"):
            raise _Failure(Code.INVALID_ARGUMENT, "The default stream takes no offset")
        if not request.proto_rows.rows.serialized_rows:
            raise _Failure(Code.INVALID_ARGUMENT, "Rows must be specified, as protocol buffers")

    def _open(self, request):
        self._stream = request.write_stream
        routing = urllib.parse.parse_qs(self._headers.get("x-goog-request-params", ""))
        if routing.get("write_stream") != [self._stream]:
            raise _Failure(Code.PERMISSION_DENIED, "The call has no routing header", True)
        if not request.proto_rows.HasField("writer_schema"):
            raise _Failure(Code.INVALID_ARGUMENT, "The first request has no schema", True)
        self._table = _find_table(self._store, self._member, self._stream)
        self._open_on_table.enter_context(self._control.gauge("most_calls_on_a_table", self._table))
        with self._store.lock:
            self._columns = self._announced = self._table.columns_known_to_appends()
            self._drops = len(self._table.dropped)
        self._descriptor = request.proto_rows.writer_schema.proto_descriptor

    def _append_or_fail(self, request):
        fault, cleared = self._control.strike("append", self._stream)
        if fault is None:
            return self._append(request)
        if fault.action == "forget":
            return None
        if fault.action == "refuse_rows":
            raise _Failure(Code.INVALID_ARGUMENT, "Errors found while processing rows",
                           rows=[(0, "Injected fault")])
        if fault.action.startswith("hold"):
            cleared.wait()
        if fault.action == "hold":
            return self._append(request)
        if fault.action.startswith("store_and_"):
            self._append(request)
        raise _Failure(Code[fault.code], fault.message, fault.action.endswith("drop"))

    def _bind(self):
        """A dropped column is gone at once, also for a call that is open."""
        table = self._table
        if dropped := table.dropped[self._drops:]:
            self._columns = [column for column in self._columns if column.name not in dropped]
            self._drops, self._decoder = len(table.dropped), None
        if any(self._store.access.sight(self._member, table.fields[at]) != "clear"
               for at in table.key):
            raise _Failure(Code.PERMISSION_DENIED, "User does not have permission to access a "
                           "policy tag on a primary key column", True)
        try:
            self._decoder = self._decoder or Decoder(self._descriptor, self._columns, table.key)
        except ExtraFields as error:
            self._control.count("schema_mismatches")
            raise _Failure(Code.INVALID_ARGUMENT, str(error),
                           storage_code="SCHEMA_MISMATCH_EXTRA_FIELDS") from error
        except SchemaError as error:
            raise _Failure(Code.INVALID_ARGUMENT, str(error)) from error

    def _decode(self, rows):
        changes, errors = [], []
        decode, refused = self._decoder.decode, self._control.settings.refused_text
        check_partition = _partition_check(self._table, self._control.now())
        for index, serialized in enumerate(rows):
            try:
                change = decode(serialized)
                if refused and refused in (change[2] or ()):
                    raise ValueError("The stand-in was told to refuse this value")
                if check_partition and change[2] is not None:
                    check_partition(change[2])
                changes.append(change)
            except ValueError as error:
                errors.append((index, str(error)))
        if errors:
            raise _Failure(Code.INVALID_ARGUMENT, "Errors found while processing rows", rows=errors)
        return changes

    def _append(self, request):
        """Stores all of the request's rows or none. Returns the values of the watched column."""
        table, settings = self._table, self._control.settings
        with self._store.lock:
            self._bind()
            changes = self._decode(request.proto_rows.rows.serialized_rows)
            if self._decoder.is_cdc:
                _apply(table, changes)
            else:
                table.append([row for _, _, row in changes])
            self._control.logs["appends"].append((
                self._number, ".".join(table.path[1:]), len(changes),
                sum(row is None for _, _, row in changes), request.ByteSize()))
        self._control.count("appends")
        self._control.count("rows", len(changes))
        self._control.peak("largest_request", request.ByteSize())
        position = self._decoder.position(settings.watched_column)
        return None if position is None else [row[position] for _, _, row in changes if row]


class WriteService:
    def __init__(self, store, auth, control, tls_files=()):
        self.store, self.auth, self.control = store, auth, control
        self.numbers = itertools.count(1)
        self._server = grpc.server(
            concurrent.futures.ThreadPoolExecutor(max_workers=2000),
            options=[("grpc.max_receive_message_length", 4 * _REQUEST_LIMIT),
                     ("grpc.so_reuseport", 0)])
        methods = {
            "AppendRows": grpc.stream_stream_rpc_method_handler(
                lambda requests, context: _Call(self, context).run(requests),
                definitions.AppendRowsRequest.FromString,
                definitions.AppendRowsResponse.SerializeToString),
            "GetWriteStream": grpc.unary_unary_rpc_method_handler(
                self._get_write_stream, definitions.GetWriteStreamRequest.FromString,
                definitions.WriteStream.SerializeToString),
        }
        self._server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(
            f"{definitions.PACKAGE}.BigQueryWrite", methods)])
        if tls_files:
            pair = tuple(pathlib.Path(name).read_bytes() for name in tls_files)
            port = self._server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([pair]))
            self.url = f"127.0.0.1:{port}"
        else:
            self.url = f"http://127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def _get_write_stream(self, request, context):
        try:
            member = _caller(self.auth, dict(context.invocation_metadata()))
            table = _find_table(self.store, member, request.name)
        except _Failure as failure:
            failure.end(context)
        stream = definitions.WriteStream(name=request.name, type="COMMITTED")
        _describe(table.columns_known_to_appends(), stream.table_schema)
        return stream
