#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace walferry::cli {

constexpr int kExitDone = 0;
constexpr int kExitFailed = 1;
constexpr int kExitUsage = 2;

enum class Need : std::uint8_t { kOptional, kRequired };

// How an option or a positional argument appears in the help.
struct Option {
  std::string names;  // "-c,--config" is an option; "TABLE" is a positional argument.
  std::string value;  // What stands for its value, as in "FILE".
  std::string help;
  Need need = Need::kOptional;
};

// Binds a command's arguments to variables. One that is not given leaves its variable as it is.
class Arguments {
 public:
  virtual ~Arguments() = default;

  virtual void flag(const std::string& names, const std::string& help, bool& into) = 0;
  virtual void text(const Option& option, std::string& into) = 0;
  // An option that may be repeated, or any number of positional arguments.
  virtual void list(const Option& option, std::vector<std::string>& into) = 0;
  virtual void port(const Option& option, std::uint16_t& into) = 0;
};

class Command {
 public:
  struct Help {
    std::string name;
    std::string summary;
    std::vector<std::string> examples;
  };

  virtual ~Command() = default;

  [[nodiscard]] virtual Help help() const = 0;
  virtual void declare(Arguments& arguments) = 0;
  // Returns the exit status. An Error is logged, and gives kExitUsage if it is kConfig.
  virtual int run() = 0;
};

}  // namespace walferry::cli
