#pragma once

#include <functional>
#include <memory>

#include "common/http/web_server.h"

namespace deft {

// Serves /metrics, /livez and /readyz. The last answers 503 with the failure of `is_ready`, which
// is called on any thread and may block.
StatusOr<std::unique_ptr<WebServer>> StartProbeServer(const HostAndPort& address,
                                                      std::function<Status()> is_ready);

}  // namespace deft
