#include "cli/local/engine.h"

#include <dlfcn.h>

#include <system_error>

#include "base/error.h"
#include "base/log.h"
#include "cli/local/system.h"
#include "config/words.h"

namespace walferry::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kVersion = "26.7.3";
constexpr const char* kLibrary = "libchdb.so";
#ifdef __aarch64__
constexpr const char* kNpmPackage = "@chdb/lib-linux-arm64-gnu";
#else
constexpr const char* kNpmPackage = "@chdb/lib-linux-x64-gnu";
#endif

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

std::vector<fs::path> usual_places() {
  std::vector<fs::path> places = {own_program().parent_path().parent_path() / "lib/walferry"};
  if (places.front() != "/usr/lib/walferry") places.emplace_back("/usr/lib/walferry");
  fs::path cache = environment("XDG_CACHE_HOME");
  if (cache.empty() && !environment("HOME").empty())
    cache = fs::path(environment("HOME")) / ".cache";
  if (!cache.empty()) places.push_back(cache / "walferry" / fmt::format("chdb-{}", kVersion));
  return places;
}

template <typename Function>
Function* symbol(void* handle, const fs::path& library, const char* name) {
  void* address = dlsym(handle, name);
  if (address == nullptr) {
    fail(Fault::kConfig, "{} has no function {}; it should be chDB {}", library.string(), name,
         kVersion);
  }
  return reinterpret_cast<Function*>(address);
}

}  // namespace

fs::path find_engine() {
  if (const fs::path chosen = environment("WALFERRY_CHDB"); !chosen.empty()) {
    if (is_file(chosen)) return fs::absolute(chosen);
    if (is_file(chosen / kLibrary)) return fs::absolute(chosen / kLibrary);
    fail(Fault::kConfig,
         "WALFERRY_CHDB is {}, which is not there; set it to the path of {} (from the npm package "
         "{}@{}-stable.1), or unset it",
         chosen.string(), kLibrary, kNpmPackage, kVersion);
  }
  std::string searched;
  for (const fs::path& place : usual_places()) {
    if (is_file(place / kLibrary)) return place / kLibrary;
    searched += (searched.empty() ? "" : ", ") + place.string();
  }
  fail(Fault::kConfig,
       "the local ClickHouse needs its engine, {}, which is not in {}.\n"
       "Install the package walferry-engine, or run `make build` in a checkout, or unpack "
       "`npm pack {}@{}-stable.1` and set WALFERRY_CHDB to the library.\n"
       "A ClickHouse server of your own (--destination) needs no engine.",
       kLibrary, searched, kNpmPackage, kVersion);
}

void run_engine(const fs::path& library, std::vector<std::string> arguments) {
  // Never closed: the engine's threads outlive its queries.
  void* handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (handle == nullptr) {
    fail(Fault::kConfig, "cannot load the ClickHouse engine: {}; install it again", dlerror());
  }
  auto* const query = symbol<void*(int, char**)>(handle, library, "chdb_query_cmdline");
  auto* const error_of = symbol<const char*(void*)>(handle, library, "chdb_result_error");
  if (!tolerate_broken_connections(handle)) {
    log::warn(
        "{} is not the pinned build of chDB {} for x86-64, so a client that hangs up may stop it",
        library.string(), kVersion);
  }

  arguments.insert(arguments.begin(), "clickhouse");
  std::vector<char*> argv = argv_of(arguments);
  void* result = query(static_cast<int>(arguments.size()), argv.data());
  if (const char* error = result == nullptr ? nullptr : error_of(result); error != nullptr) {
    fail(Fault::kTransient, "the ClickHouse engine stopped: {}", error);
  }
}

}  // namespace walferry::cli
