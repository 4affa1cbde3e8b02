#include "cli/stored_setup.h"

#include <cstdlib>

#include "cli/local/system.h"

namespace walferry::cli {
namespace {

namespace fs = std::filesystem;

fs::path make_temporary_folder() {
  std::error_code ignored;
  std::string path = fs::temp_directory_path(ignored) / "walferry-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) {
    fail(Fault::kTransient, "cannot make {}: {}; set TMPDIR", path, last_system_error());
  }
  return path;
}

}  // namespace

Config load_config_instead(const ConfigFlags& flags, const NotRunning& absent) {
  if (!load_name(flags)) {
    fail(Fault::kTransient, "{}; with -c FILE or --source, this works without it", absent.reason);
  }
  return load_config(flags);
}

DestinationIfUp::DestinationIfUp(Config config) {
  const bool local = config.destination.url.empty();
  if (local) address_ = "the local ClickHouse in " + config.local.data;
  try {
    if (std::error_code ignored; local && !fs::exists(config.local.data, ignored)) {
      config.local.data = temporary_ = make_temporary_folder();
    }
    Destination& made = handle_.emplace(config, DestinationHandle::IfInUse::kShare).destination();
    if (!local) address_ = made.describe();
    made.connect();
  } catch (const Error& error) {
    error_ = error;
  }
}

DestinationIfUp::~DestinationIfUp() {
  handle_.reset();
  std::error_code ignored;
  if (!temporary_.empty()) fs::remove_all(temporary_, ignored);
}

Destination& DestinationIfUp::require() {
  if (error_) throw Error(*error_);
  return handle_->destination();
}

void for_source(const std::string& source, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    fail(error.fault(), "source {}: {}", source, error.what());
  }
}

}  // namespace walferry::cli
