#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "common/base/status.h"

namespace httplib {
class Server;
}

namespace deft {

// Serves /metrics, /livez and /readyz over HTTP, while it lives.
class ProbeServer {
 public:
  // /readyz answers 503 with the failure of `is_ready`, which is called on any thread and may
  // block.
  static StatusOr<std::unique_ptr<ProbeServer>> Start(const std::string& host, int port,
                                                      std::function<Status()> is_ready);
  ~ProbeServer();

  int port() const { return port_; }

 private:
  ProbeServer();

  std::unique_ptr<httplib::Server> server_;
  int port_ = 0;
  std::jthread thread_;
};

}  // namespace deft
