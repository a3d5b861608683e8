#include "common/telemetry/probe_server.h"

#include <httplib.h>

#include <utility>

#include "common/telemetry/metrics.h"

namespace deft {
namespace {

constexpr size_t kThreads = 8;

}  // namespace

ProbeServer::ProbeServer() : server_(std::make_unique<httplib::Server>()) {}

ProbeServer::~ProbeServer() { server_->stop(); }

StatusOr<std::unique_ptr<ProbeServer>> ProbeServer::Start(const std::string& host, int port,
                                                          std::function<Status()> is_ready) {
  using httplib::Request;
  using httplib::Response;
  std::unique_ptr<ProbeServer> probes(new ProbeServer);
  httplib::Server& server = *probes->server_;
  server.new_task_queue = [] { return new httplib::ThreadPool(kThreads); };
  server.set_keep_alive_max_count(1)
      .set_keep_alive_timeout(1)
      .set_payload_max_length(0)
      .set_read_timeout(1);
  // By default, a second instance would silently share the port with the first.
  server.set_socket_options([](int socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
  });
  server.Get("/metrics", [](const Request&, Response& response) {
    response.set_content(RenderMetrics(), "text/plain; version=0.0.4; charset=utf-8");
  });
  server.Get("/livez", [](const Request&, Response& response) {
    response.set_content("ok\n", "text/plain");
  });
  server.Get("/readyz", [is_ready = std::move(is_ready)](const Request&, Response& response) {
    const Status ready = is_ready();
    response.status = ready.ok() ? 200 : 503;
    response.set_content((ready.ok() ? "ok" : MessageOf(ready)) + '\n', "text/plain");
  });

  const std::string bare = host.starts_with('[') ? host.substr(1, host.size() - 2) : host;
  probes->port_ = port == 0                         ? server.bind_to_any_port(bare)
                  : server.bind_to_port(bare, port) ? port
                                                    : -1;
  if (probes->port_ < 0) {
    return Unavailable("cannot listen on {}:{}: the port is taken, or the host is not this one",
                       host, port);
  }
  probes->thread_ = std::jthread([&server] { server.listen_after_bind(); });
  while (!server.is_running()) std::this_thread::yield();  // Until then, `stop` does nothing.
  return probes;
}

}  // namespace deft
