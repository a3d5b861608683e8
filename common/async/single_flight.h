#pragma once

#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <type_traits>
#include <utility>

#include "common/async/notifier.h"
#include "common/base/mutex.h"
#include "common/base/status.h"

namespace deft {

// Has the Tasks that miss a cache together wait for one of them to fill it. Thread-safe.
class SingleFlight {
 public:
  // What `find` returns, as an optional, or else what the Task that `make` returns comes to, as a
  // StatusOr. That Task should put its result where `find` looks. One that fails, or is stopped,
  // costs the others only their wait.
  //
  // CANCELLED: a stop was requested during a wait.
  template <typename Find, typename Make>
  std::invoke_result_t<Make&> Get(std::string key, Find find, Make make, std::stop_token stop) {
    for (int waits = 0;; ++waits) {
      if (auto found = find()) co_return *std::move(found);
      const Flight flight = Join(key);
      if (flight.lead || waits == kMaxWaits) co_return co_await make();
      if (!co_await flight.landed->Wait(stop)) co_return Cancelled("it was cancelled");
    }
  }

 private:
  // For the one in progress, whose result may be too old, and for the next.
  static constexpr int kMaxWaits = 2;

  struct Flight {
    std::shared_ptr<Latch> landed;
    std::shared_ptr<void> lead;  // Only the first has it. It opens the latch when it is destroyed.
  };

  Flight Join(const std::string& key);

  Mutex mutex_;
  std::map<std::string, std::shared_ptr<Latch>> flights_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace deft
