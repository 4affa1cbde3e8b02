#include "bigquery/client/append_messages.h"

#include <grpc/status.h>

#include "base/error.h"

namespace walferry::bigquery {
namespace {

using google::protobuf::FieldDescriptorProto;
using AppendStatus = AppendOutcome::Status;

FieldDescriptorProto::Type proto_type(Scalar scalar) {
  switch (scalar) {
    case Scalar::kBool: return FieldDescriptorProto::TYPE_BOOL;
    case Scalar::kDate: return FieldDescriptorProto::TYPE_INT32;
    case Scalar::kInt64:
    case Scalar::kTimestamp: return FieldDescriptorProto::TYPE_INT64;
    case Scalar::kFloat64: return FieldDescriptorProto::TYPE_DOUBLE;
    case Scalar::kBytes: return FieldDescriptorProto::TYPE_BYTES;
    default: return FieldDescriptorProto::TYPE_STRING;
  }
}

api::StorageError::StorageErrorCode storage_code(const google::rpc::Status& status) {
  for (const google::protobuf::Any& detail : status.details()) {
    if (api::StorageError error; detail.UnpackTo(&error)) return error.code();
  }
  return api::StorageError::STORAGE_ERROR_CODE_UNSPECIFIED;
}

// The service does not always attach the code for this.
bool speaks_of_unknown_columns(const std::string& message) {
  return message.find("extra proto fields") != std::string::npos ||
         message.find("missing in the proto message") != std::string::npos ||
         message.find("more fields than BigQuery schema") != std::string::npos;
}

AppendStatus classify(const google::rpc::Status& status) {
  const api::StorageError::StorageErrorCode detail = storage_code(status);
  if (detail == api::StorageError::SCHEMA_MISMATCH_EXTRA_FIELDS) {
    return AppendStatus::kUnknownColumns;
  }
  if (detail == api::StorageError::KMS_SERVICE_ERROR) return AppendStatus::kUnavailable;
  switch (status.code()) {
    case GRPC_STATUS_OK:
    case GRPC_STATUS_UNAVAILABLE:
    case GRPC_STATUS_INTERNAL:
    case GRPC_STATUS_ABORTED:
    case GRPC_STATUS_CANCELLED:
    case GRPC_STATUS_DEADLINE_EXCEEDED:
    case GRPC_STATUS_UNKNOWN: return AppendStatus::kUnavailable;
    case GRPC_STATUS_RESOURCE_EXHAUSTED: return AppendStatus::kOverQuota;
    case GRPC_STATUS_UNAUTHENTICATED: return AppendStatus::kUnauthenticated;
    case GRPC_STATUS_PERMISSION_DENIED: return AppendStatus::kDenied;
    case GRPC_STATUS_NOT_FOUND: return AppendStatus::kNotFound;
    default:
      return speaks_of_unknown_columns(status.message()) ? AppendStatus::kUnknownColumns
                                                         : AppendStatus::kRefused;
  }
}

}  // namespace

std::string append_rows_method() {
  const auto* service =
      api::AppendRowsRequest::descriptor()->file()->FindServiceByName("BigQueryWrite");
  return fmt::format("/{}/AppendRows", service->full_name());
}

api::ProtoSchema describe_fields(const std::vector<Field>& fields) {
  api::ProtoSchema schema;
  google::protobuf::DescriptorProto& row = *schema.mutable_proto_descriptor();
  row.set_name("Row");
  for (const Field& field : fields) {
    FieldDescriptorProto& described = *row.add_field();
    described.set_name(field.name);
    described.set_number(row.field_size());
    described.set_type(proto_type(field.type.scalar));
    described.set_label(field.type.repeated ? FieldDescriptorProto::LABEL_REPEATED
                                            : FieldDescriptorProto::LABEL_OPTIONAL);
  }
  return schema;
}

api::AppendRowsRequest make_request(const EncodedRows& rows) {
  api::AppendRowsRequest request;
  request.mutable_proto_rows()->mutable_rows()->mutable_serialized_rows()->Add(rows.begin(),
                                                                               rows.end());
  return request;
}

AppendOutcome outcome_of(const api::AppendRowsResponse& response) {
  if (response.row_errors_size() > 0) {
    const api::RowError& first = response.row_errors(0);
    return {AppendStatus::kRefused, first.message(), static_cast<std::size_t>(first.index())};
  }
  if (response.has_append_result()) return {};
  return {classify(response.error()), response.error().message()};
}

AppendOutcome outcome_of_ending(int code, const std::string& message, const std::string& details) {
  google::rpc::Status status;
  if (!status.ParseFromString(details)) status.Clear();
  status.set_code(code);
  status.set_message(code == GRPC_STATUS_OK ? "the call ended with no reply" : message);
  return {classify(status), status.message()};
}

}  // namespace walferry::bigquery
