#include "cli/local/engine.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <system_error>

#include "base/error.h"
#include "base/log.h"
#include "base/program.h"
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

// The library has no setting or symbol for its Poco::ErrorHandler. So the handler's class is found
// by its type information, as laid out by the Itanium C++ ABI, and gets its base class's methods,
// which do nothing. Only this process's memory changes. Another build could lay the class out
// differently, so it is left alone.

using Word = const char*;

// What `readelf --notes` prints for the library that scripts/install pins.
constexpr std::string_view kPinnedBuild = "d3d8f5517577ad52775b52318a193784b2fb5317";
constexpr std::string_view kHandlerType = "19KillingErrorHandler";
constexpr std::string_view kBaseType = "N4Poco12ErrorHandlerE";
// In a virtual table, the three overloads of `exception` follow the two destructors.
constexpr std::size_t kFirstMethod = 2;
constexpr std::size_t kMethods = 3;

struct Image {
  const link_map* map = nullptr;
  std::string build_id;
  // Has the types' names.
  std::string_view constants;
  // Has the type information and the virtual tables. It is read-only once loaded.
  std::span<Word> relocated;
};

// A note is a header, an owner's name and a value; the last two are padded to four bytes.
std::string find_build_id(std::span<const unsigned char> notes) {
  const auto padded = [](std::size_t size) { return (size + 3) / 4 * 4; };
  while (notes.size() >= sizeof(ElfW(Nhdr))) {
    const auto& header = *reinterpret_cast<const ElfW(Nhdr)*>(notes.data());
    const std::size_t value_at = sizeof header + padded(header.n_namesz);
    const std::size_t size = value_at + padded(header.n_descsz);
    if (size > notes.size()) break;
    if (header.n_type == NT_GNU_BUILD_ID) {
      return fmt::format("{:02x}", fmt::join(notes.subspan(value_at, header.n_descsz), ""));
    }
    notes = notes.subspan(size);
  }
  return "";
}

int find_segments(dl_phdr_info* library, std::size_t /*size*/, void* found) {
  Image& image = *static_cast<Image*>(found);
  if (library->dlpi_addr != image.map->l_addr) return 0;
  for (const auto& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
    void* const start = reinterpret_cast<void*>(library->dlpi_addr + segment.p_vaddr);
    if (segment.p_type == PT_LOAD && segment.p_flags == PF_R && image.constants.empty()) {
      image.constants = {static_cast<const char*>(start), segment.p_memsz};
    } else if (segment.p_type == PT_GNU_RELRO) {
      image.relocated = {static_cast<Word*>(start), segment.p_memsz / sizeof(Word)};
    } else if (segment.p_type == PT_NOTE && image.build_id.empty()) {
      image.build_id = find_build_id({static_cast<const unsigned char*>(start), segment.p_memsz});
    }
  }
  return 1;
}

bool points_into(const auto& span, const auto* address) {
  const auto number = [](const auto* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); };
  return number(address) >= number(span.data()) &&
         number(address) < number(span.data() + span.size());
}

// Type information is a pointer to a virtual table, one to the name, and one to the base class's.
bool has_name(const Image& image, const Word* type, std::string_view name) {
  if (!points_into(image.relocated, type + 1) || !points_into(image.constants, type[1]))
    return false;
  const std::string_view rest = image.constants.substr(type[1] - image.constants.data());
  return rest.size() > name.size() && rest.starts_with(name) && rest[name.size()] == '\0';
}

const Word* base_of(const Word* type) {
  return reinterpret_cast<const Word*>(type[2]);
}

const Word* find_handler_type(const Image& image) {
  for (std::size_t at = 0; at + 2 < image.relocated.size(); ++at) {
    const Word* const type = &image.relocated[at];
    // The pointers are looked at first, to leave most of the names on the disk.
    if (points_into(image.relocated, type[0]) && points_into(image.relocated, type[2]) &&
        has_name(image, type, kHandlerType) && has_name(image, base_of(type), kBaseType)) {
      return type;
    }
  }
  return nullptr;
}

// A virtual table comes after a zero and a pointer to its type information.
std::span<Word> find_methods(const Image& image, const Word* type) {
  const std::array<Word, 2> head = {nullptr, reinterpret_cast<Word>(type)};
  const auto found = std::ranges::search(image.relocated, head);
  const std::span<Word> table(found.end(), image.relocated.end());
  if (table.size() < kFirstMethod + kMethods) return {};
  return table.subspan(kFirstMethod, kMethods);
}

bool protect(std::span<Word> words, int access) {
  const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  const std::size_t before = reinterpret_cast<std::uintptr_t>(words.data()) % page;
  return mprotect(reinterpret_cast<char*>(words.data()) - before, before + words.size_bytes(),
                  access) == 0;
}

// The engine runs as clickhouse-local, which ends the process when an exception escapes from a
// connection's thread. A client that hangs up in mid-request can cause that, and a real server just
// drops the connection. If the loaded library is the pinned build, this makes it do the same.
// Returns whether it did.
bool tolerate_broken_connections(void* library) {
  Image image;
  if (dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&image.map)) != 0) return false;
  dl_iterate_phdr(find_segments, &image);
  if (image.build_id != kPinnedBuild) return false;
  const Word* const type = find_handler_type(image);
  if (type == nullptr) return false;
  const std::span<Word> killing = find_methods(image, type);
  const std::span<Word> harmless = find_methods(image, base_of(type));
  if (killing.empty() || harmless.empty() || !protect(killing, PROT_READ | PROT_WRITE))
    return false;
  std::ranges::copy(harmless, killing.begin());
  return protect(killing, PROT_READ);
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
