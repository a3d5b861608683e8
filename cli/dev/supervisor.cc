#include "cli/dev/supervisor.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <utility>

#include "common/base/process.h"

namespace deft::cli {
namespace {

sigset_t AwaitedSignals() { return SignalSet({SIGINT, SIGTERM, SIGHUP, SIGCHLD}); }

}  // namespace

fs::path ProgramPath(std::string_view service) {
  return fs::read_symlink("/proc/self/exe").replace_filename(service);
}

Supervisor::Supervisor() { BlockSignals(AwaitedSignals()); }

Supervisor::~Supervisor() {
  for (; !children_.empty(); children_.pop_back()) {
    kill(children_.back().pid, SIGTERM);
    TEMP_FAILURE_RETRY(waitpid(children_.back().pid, nullptr, 0));
  }
}

Status Supervisor::Start(std::string_view name, const fs::path& config) {
  ASSIGN_OR_RETURN(Pipe output, Pipe::Create());
  ASSIGN_OR_RETURN(
      const pid_t pid,
      SpawnProcess({.argv = {ProgramPath(name), "--config", config, "--exit-with-parent"},
                    .descriptors = {-1, output.write.get(), STDERR_FILENO},
                    .inherit_environment = true}));
  children_.push_back({std::string(name), pid, std::move(output.read)});
  return OkStatus();
}

Status Supervisor::AwaitListening(std::string_view name) {
  const Child& child = *std::ranges::find(children_, name, &Child::name);
  ASSIGN_OR_RETURN(const std::string line, child.output.ReadSome());
  return line.empty() ? Unavailable("{} did not start; its error is above", name) : OkStatus();
}

Status Supervisor::Wait() {
  while (AwaitSignal(AwaitedSignals()) == SIGCHLD) {
    int status = 0;
    const auto ended = std::ranges::find(children_, waitpid(-1, &status, WNOHANG), &Child::pid);
    if (ended == children_.end()) continue;
    const std::string name = ended->name;
    children_.erase(ended);
    return WIFSIGNALED(status) ? Unavailable("{} was ended by signal {}", name, WTERMSIG(status))
                               : Unavailable("{} exited with status {}", name, WEXITSTATUS(status));
  }
  return OkStatus();
}

}  // namespace deft::cli
