#pragma once

#include <functional>
#include <string>
#include <utility>

#include "common/async/ticker.h"
#include "common/base/log.h"
#include "common/base/status.h"

namespace deft::agent {

// A Ticker whose work can fail. It logs when that starts and when it stops, and not each time.
class Chore : public Ticker {
 public:
  Chore(std::string what, absl::Duration interval, std::function<Status(std::stop_token)> work)
      : Ticker(interval, [what = std::move(what), work = std::move(work),
                          was_ok = true](std::stop_token stop) mutable {
          const Status outcome = work(std::move(stop));
          if (was_ok && !outcome.ok())
            Log(LogLevel::kError, "cannot {}: {}", what, MessageOf(outcome));
          if (!was_ok && outcome.ok()) Log(LogLevel::kInfo, "can {} again", what);
          was_ok = outcome.ok();
        }) {}
};

}  // namespace deft::agent
