#pragma once

#include <functional>

#include <absl/synchronization/mutex.h>

#include "common/async/task.h"

namespace deft {

// Wakes one Task from any thread: the bridge from gRPC's and libcurl's callbacks to a coroutine.
class Notifier {
 public:
  // Ends the Wait in progress, or else the next one. Notifications do not add up.
  void Notify();

  // At most one Wait may be in progress.
  Task<> Wait();

 private:
  absl::Mutex mutex_;
  bool pending_ ABSL_GUARDED_BY(mutex_) = false;
  std::function<void()> resume_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace deft
