"""The Storage Write API's messages, made at start from Google's published definitions."""

import pathlib
import subprocess
import tempfile

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_ROOT = pathlib.Path(__file__).resolve().parents[3]
PACKAGE = "google.cloud.bigquery.storage.v1"


def _load():
    folder = subprocess.run(["cmake", "-P", _ROOT / "cmake/Googleapis.cmake"], check=True,
                            stdout=subprocess.PIPE, text=True).stdout.strip()
    files = [f"{PACKAGE.replace('.', '/')}/{name}.proto" for name in ("storage", "annotations")]
    with tempfile.NamedTemporaryFile() as output:
        subprocess.run(["protoc", f"-I{folder}", "--include_imports", f"-o{output.name}", *files],
                       check=True)
        found = descriptor_pb2.FileDescriptorSet.FromString(output.read())
    pool = descriptor_pool.DescriptorPool()
    for file in found.file:
        pool.Add(file)
    return pool


_POOL = _load()
_FACTORY = message_factory.MessageFactory(_POOL)


def _message(name):
    return _FACTORY.GetPrototype(_POOL.FindMessageTypeByName(f"{PACKAGE}.{name}"))


AppendRowsRequest = _message("AppendRowsRequest")
AppendRowsResponse = _message("AppendRowsResponse")
GetWriteStreamRequest = _message("GetWriteStreamRequest")
StorageError = _message("StorageError")
WriteStream = _message("WriteStream")
COLUMN_NAME = _POOL.FindExtensionByName(f"{PACKAGE}.column_name")
