// std::mutex, with the annotations that let Clang check each use of ABSL_GUARDED_BY.
//
// Not absl::Mutex: Debian builds that without ThreadSanitizer's hooks, so everything that it guards
// would be reported as a race.
#pragma once

#include <mutex>

#include <absl/base/thread_annotations.h>

namespace deft {

class ABSL_LOCKABLE Mutex : public std::mutex {};

class ABSL_SCOPED_LOCKABLE MutexLock {
 public:
  explicit MutexLock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : guard_(mutex) {}
  ~MutexLock() ABSL_UNLOCK_FUNCTION() = default;

 private:
  std::lock_guard<std::mutex> guard_;
};

}  // namespace deft
