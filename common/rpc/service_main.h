// What the three services' main functions share.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include <absl/time/time.h>

#include "common/base/host_file.h"
#include "common/base/status.h"
#include "deft/v1/config.pb.h"

namespace grpc {
class Service;
}

namespace deft {

inline constexpr int kAgentPort = 7410;
inline constexpr int kRegistryPort = 7411;
inline constexpr int kSandboxPort = 7412;

// How this process was started.
struct Launch {
  v1::Config config;
  fs::path config_folder;
  // Non-zero if the service should drain and exit when the process with this ID, its parent, ends.
  int parent_pid = 0;
  // It should stop short of its store and its port, which a running service may hold.
  bool check_only = false;
};

// Parses the command line, loads the configuration and calls `run`. Returns the exit status.
int ServiceMain(int argc, char** argv, std::string_view name, std::string_view summary,
                const std::function<Status(const Launch&)>& run);

// INVALID_ARGUMENT: `value`, which the configuration gives as `key`, is empty.
Status RequireSetting(std::string_view value, std::string_view key);

// A listening address that is safe to serve on, with its TLS keys read.
struct Listener {
  // INVALID_ARGUMENT: the address is malformed, or is beyond loopback without TLS or a mesh.
  static StatusOr<Listener> Create(const v1::ServerConfig& config, int default_port);

  std::string host;
  int port = 0;
  std::string certificate_pem;
  std::string key_pem;
  absl::Duration drain_timeout;
};

// Serves `service`, with health checks and reflection, and prints "listening on HOST:PORT". On
// SIGTERM or SIGINT, it reports itself unhealthy, calls `drain`, and returns once the calls in
// progress have ended or been cancelled at the drain timeout.
Status Serve(const Launch& launch, const Listener& listener, grpc::Service& service,
             std::string_view service_name,
             const std::function<void(absl::Time deadline)>& drain = nullptr);

}  // namespace deft
