#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/status.h"
#include "sandbox_service/jail/policy.h"

namespace deft::sandbox {

struct JailSpec {
  const Runtime& runtime;
  v1::Limits limits;  // With every field set.
  std::vector<std::string> argv;
  Variables environment;  // Beside the runtime's.
  std::vector<Bind> binds;
  uint64_t writable_bytes = 0;  // What the writable binds hold, as OnDisk counts.
  // Without this, the jail has no way out. It is given a socket that listens inside the jail, at
  // the address that the usual variables name.
  std::function<void(Descriptor)> serve_proxy;
};

enum class OutputStream { kStdout, kStderr };

struct JailObserver {
  // Called from another thread, one call at a time. Blocking in it does not delay any limit. It
  // returns false to end the command for too much output.
  std::function<bool(OutputStream, std::string_view)> on_output;
  // Asked now and then, on the calling thread.
  std::function<bool()> has_cancelled = [] { return false; };
};

struct JailExit {
  v1::Termination termination = v1::TERMINATION_EXITED;
  int exit_code = 0;
};

// Builds jails. Thread-safe.
class Jailer {
 public:
  // `cgroup_dir` may be empty.
  static StatusOr<Jailer> Create(const fs::path& cgroup_dir);

  v1::Enforcement enforcement() const {
    return cgroup_dir_.empty() ? v1::ENFORCEMENT_WATCHDOG : v1::ENFORCEMENT_CGROUP;
  }

  // Runs one command in a new jail. However this returns, every process of the jail has ended.
  //
  // INTERNAL: the jail could not be built, so the command did not run.
  // CANCELLED: the observer said so.
  StatusOr<JailExit> Run(const JailSpec& spec, const JailObserver& observer) const;

 private:
  StatusOr<JailExit> Try(const JailSpec& spec, const JailObserver& observer) const;

  fs::path cgroup_dir_;
  std::vector<std::string> filters_;
};

}  // namespace deft::sandbox
