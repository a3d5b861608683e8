#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "common/base/host_file.h"
#include "common/base/status.h"

namespace deft::cli {

// The services are installed beside `deft`.
fs::path ProgramPath(std::string_view service);

// The services as child processes, which log to this one's standard error and never outlive it.
// Create it before any thread starts.
class Supervisor {
 public:
  Supervisor();
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;

  // Stops the services, the last started first, and waits for each.
  ~Supervisor();

  // Starts the program `name` that lies beside this one.
  Status Start(std::string_view name, const fs::path& config);

  // Waits until that service listens.
  Status AwaitListening(std::string_view name);

  // Returns OK on SIGINT, SIGTERM or SIGHUP, and an error if a service ends first.
  Status Wait();

 private:
  struct Child {
    std::string name;
    pid_t pid = 0;
    Descriptor output;
  };

  std::vector<Child> children_;
};

}  // namespace deft::cli
