#include "bigquery/client/storage_client.h"

#include <google/cloud/bigquery/storage/v1/storage.pb.h>
#include <grpc/status.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

#include "base/timing.h"
#include "bigquery/client/call_pool.h"

namespace walferry::bigquery {
namespace {

namespace api = google::cloud::bigquery::storage::v1;

using google::protobuf::FieldDescriptorProto;
using AppendStatus = AppendOutcome::Status;
using Stub = grpc::TemplatedGenericStub<api::AppendRowsRequest, api::AppendRowsResponse>;
using Reply = std::shared_ptr<std::optional<AppendOutcome>>;
// A completion queue's tag: what to do when an operation ends, given whether it succeeded.
using Completion = std::function<void(bool)>;

constexpr const char* kAppendRows = "/google.cloud.bigquery.storage.v1.BigQueryWrite/AppendRows";
// Google's servers take 100 calls on a connection, and make further ones wait.
constexpr long kCallsPerConnection = 64;
// Spare calls fill their connections, so they have their own, and few share one.
constexpr long kSpareCallsPerConnection = 4;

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
    default: break;
  }
  if (speaks_of_unknown_columns(status.message())) return AppendStatus::kUnknownColumns;
  // Google's Go client retries this. One with a cause, such as an encryption key, stays.
  const bool may_pass = status.code() == GRPC_STATUS_FAILED_PRECONDITION &&
                        detail == api::StorageError::STORAGE_ERROR_CODE_UNSPECIFIED;
  return may_pass ? AppendStatus::kUnavailable : AppendStatus::kRefused;
}

api::ProtoSchema describe_fields(const std::vector<Field>& fields) {
  api::ProtoSchema schema;
  google::protobuf::DescriptorProto& row = *schema.mutable_proto_descriptor();
  row.set_name("Row");
  int number = 0;
  for (const Field& field : fields) {
    ++number;
    if (field.name.empty()) continue;
    FieldDescriptorProto& described = *row.add_field();
    described.set_name(field.name);
    described.set_number(number);
    described.set_type(proto_type(field.type.scalar));
    described.set_label(field.type.repeated ? FieldDescriptorProto::LABEL_REPEATED
                                            : FieldDescriptorProto::LABEL_OPTIONAL);
  }
  return schema;
}

std::size_t bytes_in(const EncodedRows& rows) {
  std::size_t bytes = 0;
  for (const std::string& row : rows) bytes += row.size();
  return bytes;
}

AppendOutcome outcome_of(const api::AppendRowsResponse& response) {
  if (response.row_errors_size() > 0) {
    const api::RowError& first = response.row_errors(0);
    return {AppendStatus::kRefused, first.message(), static_cast<std::size_t>(first.index())};
  }
  if (response.has_append_result()) return {};
  return {classify(response.error()), response.error().message()};
}

// For the requests that a call left unanswered.
AppendOutcome outcome_of(const grpc::Status& ending) {
  google::rpc::Status status;
  if (!status.ParseFromString(ending.error_details())) status.Clear();
  status.set_code(ending.error_code());
  status.set_message(ending.ok() ? "the call ended with no reply" : ending.error_message());
  return {classify(status), status.message()};
}

// The queue orders these two, which ThreadSanitizer cannot see in a gRPC that is not built for it.
void* to_tag(Completion completion) {
  void* const tag = new Completion(std::move(completion));
#ifdef __SANITIZE_THREAD__
  __tsan_release(tag);
#endif
  return tag;
}

std::unique_ptr<Completion> from_tag(void* tag) {
#ifdef __SANITIZE_THREAD__
  __tsan_acquire(tag);
#endif
  return std::unique_ptr<Completion>(static_cast<Completion*>(tag));
}

// One AppendRows call. Replies come in the order of the requests. Each operation in progress keeps
// the call alive, and there is always one until the call has ended.
class Call : public std::enable_shared_from_this<Call> {
 public:
  Call(std::shared_ptr<Stub> stub, std::string stream, api::ProtoSchema schema)
      : stub_(std::move(stub)), stream_name_(std::move(stream)), schema_(std::move(schema)) {}

  void start(const Identity& identity, grpc::CompletionQueue& queue, std::function<void()> ended) {
    context_.AddMetadata("x-goog-request-params", "write_stream=" + stream_name_);
    context_.AddMetadata("authorization", "Bearer " + identity.token);
    if (!identity.quota_project.empty()) {
      context_.AddMetadata("x-goog-user-project", identity.quota_project);
    }
    const std::lock_guard lock(mutex_);
    on_ended_ = std::move(ended);
    stream_ = stub_->PrepareCall(&context_, kAppendRows, &queue);
    stream_->StartCall(then(&Call::started));
  }

  // `bytes` have been added to the backlog for these rows.
  Reply send(const EncodedRows& rows, std::size_t bytes) {
    api::AppendRowsRequest request;
    api::ProtoRows& payload = *request.mutable_proto_rows()->mutable_rows();
    payload.mutable_serialized_rows()->Add(rows.begin(), rows.end());
    const std::lock_guard lock(mutex_);
    Reply reply = std::make_shared<std::optional<AppendOutcome>>(ending_);
    if (ending_) return reply;
    if (unanswered_.empty()) progress_ = Clock::now();
    if (schema_) {
      request.set_write_stream(stream_name_);
      *request.mutable_proto_rows()->mutable_writer_schema() = *std::exchange(schema_, {});
    }
    unanswered_.emplace_back(reply, bytes);
    unsent_.push_back(std::move(request));
    write_next();
    return reply;
  }

  AppendOutcome await(const Reply& reply, std::chrono::milliseconds timeout) {
    std::unique_lock lock(mutex_);
    while (!reply->has_value()) {
      if (Clock::now() < progress_ + timeout) {
        answered_.wait_until(lock, progress_ + timeout);
        continue;
      }
      timed_out_ = true;
      end({AppendStatus::kUnavailable, "no reply within the timeout"});
      context_.TryCancel();
    }
    return **reply;
  }

  void cancel() { context_.TryCancel(); }

  [[nodiscard]] const std::shared_ptr<Stub>& stub() const { return stub_; }
  [[nodiscard]] bool timed_out() const { return timed_out_; }
  [[nodiscard]] bool has_ended() const { return ended_; }

  std::atomic<std::size_t> backlog{0};

 private:
  // The steps below run on the queue's thread, under the mutex.
  void* then(void (Call::*step)(bool)) {
    return to_tag([self = shared_from_this(), step](bool ok) {
      const std::lock_guard lock(self->mutex_);
      ((*self).*step)(ok);
    });
  }

  void started(bool ok) {
    written(ok);
    read_next(ok);
  }

  void written(bool ok) {
    writable_ = ok;
    write_next();
  }

  void write_next() {
    if (!writable_ || finishing_ || unsent_.empty()) return;
    writable_ = false;
    stream_->Write(unsent_.front(), then(&Call::written));
    unsent_.pop_front();
  }

  void read_next(bool open) {
    finishing_ = !open;
    if (open) {
      stream_->Read(&response_, then(&Call::received));
    } else {
      stream_->Finish(&status_, then(&Call::finished));
    }
  }

  void received(bool ok) {
    if (ok && !unanswered_.empty()) {
      *unanswered_.front().first = outcome_of(response_);
      backlog -= unanswered_.front().second;
      unanswered_.pop_front();
      progress_ = Clock::now();
      answered_.notify_all();
    }
    read_next(ok);
  }

  void finished(bool /*ok*/) {
    end(outcome_of(status_));
    on_ended_();
  }

  void end(const AppendOutcome& outcome) {
    ending_ = outcome;
    ended_ = true;
    for (const auto& [reply, bytes] : unanswered_) *reply = outcome;
    unanswered_.clear();
    unsent_.clear();
    answered_.notify_all();
  }

  const std::shared_ptr<Stub> stub_;
  const std::string stream_name_;
  grpc::ClientContext context_;
  std::atomic<bool> timed_out_{false};
  std::atomic<bool> ended_{false};

  std::mutex mutex_;
  std::condition_variable answered_;
  std::function<void()> on_ended_;
  std::optional<api::ProtoSchema> schema_;  // Until the first request has taken it.
  std::unique_ptr<grpc::ClientAsyncReaderWriter<api::AppendRowsRequest, api::AppendRowsResponse>>
      stream_;
  std::deque<api::AppendRowsRequest> unsent_;
  std::deque<std::pair<Reply, std::size_t>> unanswered_;  // With their bytes.
  api::AppendRowsResponse response_;
  grpc::Status status_;
  bool writable_ = false;
  bool finishing_ = false;
  std::optional<AppendOutcome> ending_;
  Clock::time_point progress_;
};

class Calls final : public StorageClient {
 public:
  Calls(std::string endpoint, std::chrono::milliseconds timeout)
      : endpoint_(std::move(endpoint)), timeout_(timeout), thread_([this] { complete(); }) {}

  ~Calls() override {
    pool_.clear();
    {
      std::unique_lock lock(running_mutex_);
      none_running_.wait(lock, [this] { return running_ == 0; });
    }
    queue_.Shutdown();
    thread_.join();
  }

  bool reachable() override {
    const std::shared_ptr<grpc::Channel> channel = connect();
    const auto deadline = std::chrono::system_clock::now() + timeout_;
    grpc_connectivity_state state = channel->GetState(true);
    while (state == GRPC_CHANNEL_IDLE || state == GRPC_CHANNEL_CONNECTING) {
      if (!channel->WaitForStateChange(state, deadline)) return false;
      state = channel->GetState(true);
    }
    return state == GRPC_CHANNEL_READY;
  }

  std::vector<AppendOutcome> append(const AppendRoute& route,
                                    std::span<const EncodedRows* const> requests) override {
    std::vector<std::pair<std::shared_ptr<Call>, Reply>> sent;
    sent.reserve(requests.size());
    std::size_t all_bytes = 0;
    for (const EncodedRows* rows : requests) all_bytes += bytes_in(*rows);
    const std::shared_ptr<Call> only = route.bulk ? nullptr : lease(route, all_bytes);
    for (const EncodedRows* rows : requests) {
      const std::size_t bytes = bytes_in(*rows);
      const std::shared_ptr<Call> call = only ? only : lease(route, bytes);
      sent.emplace_back(call, call->send(*rows, bytes));
    }
    std::vector<AppendOutcome> outcomes;
    outcomes.reserve(sent.size());
    for (const auto& [call, reply] : sent) {
      outcomes.push_back(call->await(reply, timeout_));
      // Only a new call learns of a new schema, and it may reach a healthier server.
      if (outcomes.back().status != AppendStatus::kStored) retire(*call);
    }
    if (std::ranges::count(outcomes, AppendStatus::kOverQuota, &AppendOutcome::status) != 0) {
      const std::lock_guard lock(mutex_);
      pool_.back_off(Clock::now());
    }
    return outcomes;
  }

 private:
  using Stubs = std::vector<std::shared_ptr<Stub>>;

  void complete() {
    void* tag = nullptr;
    bool ok = false;
    while (queue_.Next(&tag, &ok)) (*from_tag(tag))(ok);
  }

  [[nodiscard]] std::shared_ptr<grpc::Channel> connect() const {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
    arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 5'000);
    arguments.SetUserAgentPrefix("walferry");
    const std::size_t scheme = endpoint_.find("://");
    std::string host = scheme == std::string::npos ? endpoint_ : endpoint_.substr(scheme + 3);
    if (host.ends_with('/')) host.pop_back();
    return grpc::CreateCustomChannel("dns:///" + host,
                                     endpoint_.starts_with("http://")
                                         ? grpc::InsecureChannelCredentials()
                                         : grpc::SslCredentials({}),
                                     arguments);
  }

  // The call is cancelled when the last copy of this pointer goes.
  std::shared_ptr<Call> lease(const AppendRoute& route, std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    return pool_.choose(route, bytes, Clock::now(),
                        [&](bool spare) { return start(route, spare); });
  }

  std::shared_ptr<Call> start(const AppendRoute& route, bool spare) {
    Stubs& stubs = spare ? spare_stubs_ : stubs_;
    const long most = spare ? kSpareCallsPerConnection : kCallsPerConnection;
    auto stub =
        std::ranges::find_if(stubs, [&](const auto& each) { return each.use_count() <= most; });
    if (stub == stubs.end()) stub = stubs.insert(stub, std::make_shared<Stub>(connect()));
    const auto call = std::make_shared<Call>(*stub, route.stream, describe_fields(route.fields));
    count_running(1);
    call->start(route.identity, queue_, [this] { count_running(-1); });
    return {call.get(), [call](Call*) { call->cancel(); }};
  }

  void retire(const Call& call) {
    const std::lock_guard lock(mutex_);
    pool_.retire([&](const Call& other) { return &other == &call; });
    if (!call.timed_out()) return;
    // The connection may have gone silent, which its keepalive is slow to find.
    std::erase(stubs_, call.stub());
    std::erase(spare_stubs_, call.stub());
    pool_.retire([&](const Call& other) { return other.stub() == call.stub(); });
  }

  void count_running(int change) {
    const std::lock_guard lock(running_mutex_);
    running_ += change;
    none_running_.notify_all();
  }

  const std::string endpoint_;
  const std::chrono::milliseconds timeout_;
  grpc::CompletionQueue queue_;

  std::mutex mutex_;
  Stubs stubs_;
  Stubs spare_stubs_;
  CallPool<Call> pool_;

  // The queue may only be shut down once no call will start another operation.
  std::mutex running_mutex_;
  std::condition_variable none_running_;
  int running_ = 0;

  std::thread thread_;
};

}  // namespace

std::unique_ptr<StorageClient> make_storage_client(const std::string& endpoint,
                                                   std::chrono::milliseconds timeout) {
  return std::make_unique<Calls>(endpoint, timeout);
}

}  // namespace walferry::bigquery
