#pragma once

#include <memory>
#include <string>
#include <thread>

#include "common/base/status.h"
#include "common/http/web.h"

namespace httplib {
class Server;
}

namespace deft {

// Serves HTTP on a fixed number of threads, while it lives. A connection has one request, so that
// an idle client holds no thread.
class WebServer {
 public:
  // `routes` has its handlers and its limits.
  static StatusOr<std::unique_ptr<WebServer>> Start(std::unique_ptr<httplib::Server> routes,
                                                    const HostAndPort& address, size_t threads);
  ~WebServer();

  int port() const { return port_; }

 private:
  WebServer(std::unique_ptr<httplib::Server> server, int port);

  const std::unique_ptr<httplib::Server> server_;
  const int port_;
  std::jthread thread_;
};

// INVALID_ARGUMENT: `text`, which is the value of `key`, is not "HOST:PORT".
StatusOr<HostAndPort> ParseListenAddress(const std::string& text, std::string_view key);

Status CannotListen(const HostAndPort& address);

}  // namespace deft
