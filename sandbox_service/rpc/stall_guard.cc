#include "sandbox_service/rpc/stall_guard.h"

#include <condition_variable>
#include <mutex>

#include <absl/time/clock.h>

namespace deft::sandbox {

StallGuard::StallGuard(absl::Duration patience)
    : patience_(patience), watcher_([this](const std::stop_token& stop) { Watch(stop); }) {}

bool StallGuard::Bound(const std::function<bool()>& wait, const std::function<void()>& cancel) {
  const auto own = [&] {
    const MutexLock lock(mutex_);
    return waits_.insert(waits_.end(), {absl::Now() + patience_, cancel});
  }();
  const bool succeeded = wait();
  const MutexLock lock(mutex_);
  waits_.erase(own);
  return succeeded;
}

void StallGuard::Watch(const std::stop_token& stop) {
  std::mutex resting;
  std::unique_lock rest(resting);
  std::condition_variable_any never;
  while (!stop.stop_requested()) {
    never.wait_for(rest, stop, absl::ToChronoMilliseconds(patience_ / 4), [] { return false; });
    const MutexLock lock(mutex_);
    for (const Wait& wait : waits_) {
      if (wait.deadline < absl::Now()) wait.cancel();
    }
  }
}

}  // namespace deft::sandbox
