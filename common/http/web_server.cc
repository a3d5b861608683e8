#include "common/http/web_server.h"

#include <httplib.h>

#include <utility>

#include <re2/re2.h>

#include "common/base/text.h"

namespace deft {

WebServer::WebServer(std::unique_ptr<httplib::Server> server, int port)
    : server_(std::move(server)), port_(port), thread_([this] { server_->listen_after_bind(); }) {
  while (!server_->is_running()) std::this_thread::yield();  // Until then, `stop` does nothing.
}

WebServer::~WebServer() { server_->stop(); }

StatusOr<std::unique_ptr<WebServer>> WebServer::Start(std::unique_ptr<httplib::Server> routes,
                                                      const HostAndPort& address, size_t threads) {
  routes->new_task_queue = [threads] { return new httplib::ThreadPool(threads); };
  routes->set_keep_alive_max_count(1).set_keep_alive_timeout(1).set_tcp_nodelay(true);
  // By default, a second instance would silently share the port with the first.
  int listening = -1;
  routes->set_socket_options([&listening](int socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
    listening = socket;
  });
  const std::string& host = address.host;
  const std::string bare = host.starts_with('[') ? host.substr(1, host.size() - 2) : host;
  const int port = address.port == 0                          ? routes->bind_to_any_port(bare)
                   : routes->bind_to_port(bare, address.port) ? address.port
                                                              : -1;
  // httplib's own backlog is 5, and a client may ask for every skill at once.
  if (port < 0 || listen(listening, SOMAXCONN) != 0) return CannotListen(address);
  return std::unique_ptr<WebServer>(new WebServer(std::move(routes), port));
}

StatusOr<HostAndPort> ParseListenAddress(const std::string& text, std::string_view key) {
  HostAndPort address;
  if (RE2::FullMatch(text, R"((.+):(\d{1,5}))", &address.host, &address.port) &&
      address.port <= 65535) {
    return address;
  }
  return InvalidArgument("{} must be HOST:PORT, not {}", key, Quote(text));
}

Status CannotListen(const HostAndPort& address) {
  return Unavailable("cannot listen on {}:{}: the port is taken, or the host is not this one",
                     address.host, address.port);
}

}  // namespace deft
