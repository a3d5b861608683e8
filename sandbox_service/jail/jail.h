#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/time/time.h>

#include "common/base/status.h"

namespace deft::sandbox {

struct JailSpec {
  std::vector<std::string> options;  // From Runtime::JailOptions.
  std::vector<std::string> argv;
  absl::Duration timeout;
};

enum class OutputStream { kStdout, kStderr };

struct JailObserver {
  // Called from another thread, one call at a time. Blocking in it does not delay the timeout.
  std::function<void(OutputStream, std::string_view)> on_output;
  // Asked now and then, on the calling thread.
  std::function<bool()> has_cancelled;
};

struct JailExit {
  bool timed_out = false;
  int exit_code = 0;
};

// Makes this process the one that reaps the jails' first processes. Call it once, before any jail.
Status BecomeJailReaper();

// Runs one command in a new jail. However this returns, every process of the jail has ended.
//
// INTERNAL: the jail could not be built, so the command did not run.
// CANCELLED: the observer said so.
StatusOr<JailExit> RunInJail(const JailSpec& spec, const JailObserver& observer);

}  // namespace deft::sandbox
