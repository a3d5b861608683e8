#include "sandbox_service/jail/jail.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <optional>
#include <thread>
#include <utility>

#include <absl/time/clock.h>

#include "common/base/host_file.h"
#include "common/base/json.h"
#include "common/base/limits.h"
#include "common/base/process.h"
#include "common/base/text.h"

namespace deft::sandbox {
namespace {

constexpr int kTimeoutExitCode = 124;
constexpr absl::Duration kCancelCheckInterval = absl::Milliseconds(50);

// A process, by a descriptor that cannot come to name another as its ID could.
class ProcessHandle {
 public:
  ProcessHandle() = default;
  explicit ProcessHandle(pid_t pid) : fd_(static_cast<int>(syscall(SYS_pidfd_open, pid, 0))) {}

  explicit operator bool() const { return static_cast<bool>(fd_); }

  bool WaitForExit(absl::Duration limit) const {
    pollfd exited{.fd = fd_.get(), .events = POLLIN};
    const timespec timeout = absl::ToTimespec(std::max(limit, absl::ZeroDuration()));
    return ppoll(&exited, 1, &timeout, nullptr) > 0;
  }

  // Does nothing to a process that its own parent has already reaped.
  void KillAndReap() const {
    if (!fd_) return;
    syscall(SYS_pidfd_send_signal, fd_.get(), SIGKILL, nullptr, 0);
    siginfo_t info{};
    TEMP_FAILURE_RETRY(waitid(P_PIDFD, fd_.get(), &info, WEXITED));
  }

 private:
  Descriptor fd_;
};

// Reads the JSON lines that bubblewrap writes about its progress.
class StatusReader {
 public:
  explicit StatusReader(Descriptor pipe) : pipe_(std::move(pipe)) {}

  // Blocks until a line gives `key`. Nothing, if bubblewrap ends without one.
  std::optional<int> Await(std::string_view key) {
    while (true) {
      for (const std::string_view line : SplitLines(text_)) {
        const StatusOr<json::value> report = ParseJson(line);
        if (report.ok() && Member(*report, key).is_int64()) return Member(*report, key).get_int64();
      }
      const StatusOr<std::string> more = pipe_.ReadSome();
      if (!more.ok() || more->empty()) return std::nullopt;
      text_ += *more;
    }
  }

 private:
  Descriptor pipe_;
  std::string text_;
};

// The options go through a file, to keep the host's paths out of /proc/1/cmdline in the jail.
StatusOr<Descriptor> OptionsFile(const std::vector<std::string>& options) {
  Descriptor file(memfd_create("jail-options", MFD_CLOEXEC));
  if (!file) return ErrnoStatus("cannot create a file in memory");
  std::string bytes;
  for (const std::string& option : options) bytes += option + '\0';
  RETURN_IF_ERROR(file.WriteAll(bytes));
  lseek(file.get(), 0, SEEK_SET);
  return file;
}

// Passes on both streams until they close. Returns the start of stderr.
std::string RelayOutput(const Descriptor& out, const Descriptor& err,
                        const JailObserver& observer) {
  std::string complaint;
  std::array<pollfd, 2> open = {{{out.get(), POLLIN, 0}, {err.get(), POLLIN, 0}}};
  while (open[0].fd >= 0 || open[1].fd >= 0) {
    TEMP_FAILURE_RETRY(poll(open.data(), open.size(), -1));
    for (pollfd& stream : open) {
      if (stream.revents == 0) continue;
      const bool is_stderr = stream.fd == err.get();
      const StatusOr<std::string> bytes = (is_stderr ? err : out).ReadSome();
      if (!bytes.ok() || bytes->empty()) {
        stream.fd = -1;
        continue;
      }
      if (is_stderr) complaint += bytes->substr(0, kKiB - complaint.size());
      observer.on_output(is_stderr ? OutputStream::kStderr : OutputStream::kStdout, *bytes);
    }
  }
  return complaint;
}

StatusOr<JailExit> Run(const JailSpec& spec, const JailObserver& observer) {
  ASSIGN_OR_RETURN(const Descriptor options, OptionsFile(spec.options));
  ASSIGN_OR_RETURN(Pipe out, Pipe::Create());
  ASSIGN_OR_RETURN(Pipe err, Pipe::Create());
  ASSIGN_OR_RETURN(Pipe status, Pipe::Create());
  ASSIGN_OR_RETURN(Pipe gate, Pipe::Create());

  // Through a shell's `exec`, so that an unknown program is the command's failure (127) and not the
  // jail's. --die-with-parent follows the thread that spawns, which stays here until the end.
  ProcessSpec process{.argv = {"bwrap", "--args", "3", "--json-status-fd", "4", "--block-fd", "5",
                               "--", "/bin/sh", "-c", "exec \"$@\"", "sh"},
                      .descriptors = {-1, out.write.get(), err.write.get(), options.get(),
                                      status.write.get(), gate.read.get()}};
  process.argv.insert(process.argv.end(), spec.argv.begin(), spec.argv.end());
  ASSIGN_OR_RETURN(const pid_t pid, SpawnProcess(process));
  for (Descriptor* given : {&out.write, &err.write, &status.write, &gate.read}) *given = {};

  // The gate holds the command back until we have a handle on the jail's first process. When that
  // process has been reaped, the kernel has ended every other in its namespace.
  const ProcessHandle bubblewrap(pid);
  StatusReader reports(std::move(status.read));
  const std::optional<int> first_pid = reports.Await("child-pid");
  const ProcessHandle first = first_pid ? ProcessHandle(*first_pid) : ProcessHandle();
  if (first && bubblewrap) gate.write = {};

  std::string complaint;
  std::jthread relay([&] { complaint = RelayOutput(out.read, err.read, observer); });
  const absl::Time deadline = absl::Now() + spec.timeout;
  bool exited = !first || !bubblewrap;
  bool cancelled = false;
  while (!exited && !cancelled && absl::Now() < deadline) {
    exited = bubblewrap.WaitForExit(std::min(deadline - absl::Now(), kCancelCheckInterval));
    cancelled = observer.has_cancelled();
  }
  // Once bubblewrap is gone, the first process is our child.
  kill(-pid, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0));
  first.KillAndReap();
  relay.join();

  if (cancelled) return Cancelled("the caller cancelled the command");
  if (!exited) return JailExit{.timed_out = true, .exit_code = kTimeoutExitCode};
  // bubblewrap reports an exit code only for a command that it started.
  const std::optional<int> exit_code = reports.Await("exit-code");
  if (!exit_code) return Internal("{}", EscapeControls(Trim(complaint)));
  return JailExit{.exit_code = *exit_code};
}

}  // namespace

Status BecomeJailReaper() {
  if (prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) return ErrnoStatus("cannot become a subreaper");
  return OkStatus();
}

StatusOr<JailExit> RunInJail(const JailSpec& spec, const JailObserver& observer) {
  StatusOr<JailExit> exit = Run(spec, observer);
  if (exit.ok() || absl::IsCancelled(exit.status())) return exit;
  return Internal("cannot build a jail: {}", MessageOf(exit.status()));
}

}  // namespace deft::sandbox
