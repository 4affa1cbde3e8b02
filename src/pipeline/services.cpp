#include "pipeline/services.h"

#include <cstdlib>

namespace walferry {

std::string spool_directory(const StreamConfig& stream) {
  if (!stream.spool_directory.empty()) return stream.spool_directory;
  // Not /tmp, which is often memory.
  const char* temporary = secure_getenv("TMPDIR");
  return temporary != nullptr && *temporary != '\0' ? temporary : "/var/tmp";
}

Services::Services(const Config& config, Destination& target, bool catch_up_and_end)
    : load(config.load),
      stream(config.stream),
      once(catch_up_and_end),
      destination(target),
      spool_space{config.stream.spool_memory, spool_directory(config.stream)},
      state_writer(target),
      writer(target, health, config),
      loaders(config.load.threads) {}

}  // namespace walferry
