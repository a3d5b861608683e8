#include "sandbox_service/jail/jail.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <optional>
#include <thread>
#include <utility>

#include <absl/time/clock.h>

#include "common/base/limits.h"
#include "common/base/proto.h"
#include "common/base/text.h"
#include "sandbox_service/jail/cgroup.h"
#include "sandbox_service/jail/jail_process.h"
#include "sandbox_service/jail/seccomp.h"
#include "sandbox_service/jail/watchdog.h"

namespace deft::sandbox {
namespace {

constexpr int kTimeoutExitCode = 124;
constexpr int kKilledExitCode = 128 + SIGKILL;

Variables EnvironmentOf(const JailSpec& spec) {
  Variables variables = spec.environment;
  variables.insert(spec.runtime.environment().begin(), spec.runtime.environment().end());
  if (!spec.serve_proxy) return variables;
  // Clients differ in the case that they read.
  for (const char* name : {"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"})
    variables[name] = fmt::format("http://127.0.0.1:{}", init::kProxyPort);
  variables["NODE_USE_ENV_PROXY"] = "1";
  return variables;
}

// Each is a little over its limit, so that the watchdog can tell which was passed.
init::Order RlimitsOf(const v1::Limits& limits) {
  return {.cpu_seconds = static_cast<uint64_t>(limits.cpu().seconds()) + 2,
          .tasks = uint64_t{limits.processes()} + 2,
          .open_files = uint64_t{limits.open_files()} + 1,
          .file_bytes = limits.disk_bytes() + kMaxFileBytes + kMiB};
}

// Passes on both streams until they close.
void RelayOutput(const JailProcess& jail, const JailObserver& observer,
                 std::atomic<bool>& is_flooding) {
  std::array<pollfd, 2> open = {{{jail.out().get(), POLLIN, 0}, {jail.err().get(), POLLIN, 0}}};
  while (open[0].fd >= 0 || open[1].fd >= 0) {
    TEMP_FAILURE_RETRY(poll(open.data(), open.size(), -1));
    for (pollfd& stream : open) {
      if (stream.revents == 0) continue;
      const bool is_stderr = stream.fd == jail.err().get();
      const StatusOr<std::string> bytes = (is_stderr ? jail.err() : jail.out()).ReadSome();
      if (!bytes.ok() || bytes->empty()) {
        stream.fd = -1;
      } else if (!observer.on_output(is_stderr ? OutputStream::kStderr : OutputStream::kStdout,
                                     *bytes)) {
        is_flooding = true;
      }
    }
  }
}

StatusOr<JailExit> Supervise(JailProcess& jail, Watchdog& watchdog, absl::Time deadline,
                             const JailObserver& observer, const std::atomic<bool>& is_flooding) {
  while (true) {
    const std::optional<int> exit_code =
        jail.AwaitExit(std::min(deadline - absl::Now(), Watchdog::kInterval));
    if (exit_code == init::kNotStarted)
      return Internal("the command could not be started within its limits");
    if (observer.has_cancelled()) return Cancelled("the caller cancelled the command");
    const v1::Termination passed = exit_code     ? watchdog.LookLast(exit_code == 0)
                                   : is_flooding ? v1::TERMINATION_OUTPUT_LIMIT
                                                 : watchdog.Look();
    if (passed != v1::TERMINATION_UNSPECIFIED) return JailExit{passed, kKilledExitCode};
    if (exit_code) return JailExit{v1::TERMINATION_EXITED, *exit_code};
    if (absl::Now() >= deadline) return JailExit{v1::TERMINATION_TIMED_OUT, kTimeoutExitCode};
  }
}

}  // namespace

StatusOr<Jailer> Jailer::Create(const fs::path& cgroup_dir) {
  Jailer jailer;
  jailer.cgroup_dir_ = cgroup_dir;
  if (!cgroup_dir.empty())
    RETURN_IF_ERROR(Annotate(Cgroup::PrepareParent(cgroup_dir), "sandbox.cgroup_dir"));
  ASSIGN_OR_RETURN(jailer.filters_, CompileSeccompFilters());
  return jailer;
}

StatusOr<JailExit> Jailer::Run(const JailSpec& spec, const JailObserver& observer) const {
  StatusOr<JailExit> exit = Try(spec, observer);
  if (exit.ok() || absl::IsCancelled(exit.status())) return exit;
  return Internal("cannot build a jail: {}", MessageOf(exit.status()));
}

StatusOr<JailExit> Jailer::Try(const JailSpec& spec, const JailObserver& observer) const {
  std::optional<Cgroup> cgroup;
  if (!cgroup_dir_.empty()) {
    ASSIGN_OR_RETURN(Cgroup created, Cgroup::Create(cgroup_dir_, spec.limits));
    cgroup.emplace(std::move(created));
  }
  JailProcess jail;
  ASSIGN_OR_RETURN(JailProcess::Handed handed,
                   jail.Build(spec.runtime.JailOptions(spec.binds, spec.limits), filters_,
                              spec.serve_proxy != nullptr));
  if (cgroup) RETURN_IF_ERROR(cgroup->Admit(jail.first_pid()));
  if (spec.serve_proxy) spec.serve_proxy(std::move(handed[init::kProxyListener]));

  JailView view{.proc = std::move(handed[init::kProc]),
                .tmp = std::move(handed[init::kTmp]),
                .shared_memory = std::move(handed[init::kSharedMemory]),
                .bytes_before = spec.writable_bytes,
                .cgroup = cgroup ? &*cgroup : nullptr};
  for (const Bind& bind : spec.binds) {
    if (bind.writable) view.folders.push_back(bind.source);
  }
  Watchdog watchdog(spec.limits, std::move(view));

  const absl::Time deadline = absl::Now() + FromProto(spec.limits.timeout());
  RETURN_IF_ERROR(jail.Start(RlimitsOf(spec.limits), spec.argv, EnvironmentOf(spec)));
  std::atomic<bool> is_flooding = false;
  const std::jthread relay([&] { RelayOutput(jail, observer, is_flooding); });
  StatusOr<JailExit> exit = Supervise(jail, watchdog, deadline, observer, is_flooding);
  jail.End();
  return exit;
}

}  // namespace deft::sandbox
