#include "sandbox_service/jail/policy.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <system_error>

#include "common/base/limits.h"
#include "common/files/path.h"

namespace deft::sandbox {
namespace {

constexpr std::array<std::string_view, 6> kAliasesOfUsr = {"/bin",   "/sbin",  "/lib",
                                                           "/lib32", "/lib64", "/libx32"};
constexpr std::array<std::string_view, 5> kOwnFolders = {"/usr", "/etc", "/proc", "/dev", "/tmp"};

// Both live in memory.
constexpr size_t kTmpBytes = 512 * kMiB;
constexpr size_t kSharedMemoryBytes = 64 * kMiB;

void Add(std::vector<std::string>& options, std::initializer_list<std::string_view> more) {
  options.insert(options.end(), more.begin(), more.end());
}

}  // namespace

StatusOr<Runtime> Runtime::Create(const fs::path& scratch) {
  Runtime runtime;
  std::vector<std::string>& options = runtime.root_options_;
  Add(options, {"--ro-bind", "/usr", "/usr"});
  for (const std::string_view alias : kAliasesOfUsr) {
    Add(options, {"--symlink", fmt::format("usr{}", alias), alias});
  }
  // Programs in /usr find each other and their libraries through these. Neither is private.
  for (const std::string_view path : {"/etc/alternatives", "/etc/ld.so.cache"}) {
    Add(options, {"--ro-bind-try", path, path});
  }
  for (const auto& [name, content] : {std::pair("passwd", "sandbox:x:1000:1000::/tmp:/bin/bash\n"),
                                      {"group", "sandbox:x:1000:\n"},
                                      {"hosts", "127.0.0.1 localhost sandbox\n"}}) {
    RETURN_IF_ERROR(WriteHostFile(scratch / name, content));
    Add(options, {"--ro-bind", (scratch / name).native(), fmt::format("/etc/{}", name)});
  }
  return runtime;
}

bool Runtime::Occupies(std::string_view path) {
  return std::ranges::count(kAliasesOfUsr, path) + std::ranges::count(kOwnFolders, path) > 0;
}

bool Runtime::Exposes(const fs::path& host_path) {
  std::error_code error;
  return IsBelow(fs::weakly_canonical(host_path, error).native(), "/usr");
}

std::vector<std::string> Runtime::JailOptions(const std::vector<Bind>& binds) const {
  std::vector<std::string> options;
  // It sees no other user, process, network, IPC object or host name.
  Add(options,
      {"--unshare-user", "--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts",
       "--unshare-cgroup", "--hostname", "sandbox", "--uid", "1000", "--gid", "1000"});
  // It has no privilege, and cannot make a namespace in which it would.
  Add(options, {"--cap-drop", "ALL", "--disable-userns"});
  // It has no terminal to type into, and does not outlive the service.
  Add(options, {"--new-session", "--die-with-parent"});
  // It inherits no variable. Python is told to leave no cache files among the results, and to write
  // its output at once, so that a timeout loses none.
  Add(options, {"--clearenv"});
  for (const auto& [name, value] : {std::pair("PATH", "/usr/local/bin:/usr/bin:/bin"),
                                    {"HOME", "/tmp"},
                                    {"LANG", "C.UTF-8"},
                                    {"PYTHONDONTWRITEBYTECODE", "1"},
                                    {"PYTHONUNBUFFERED", "1"}}) {
    Add(options, {"--setenv", name, value});
  }

  options.insert(options.end(), root_options_.begin(), root_options_.end());
  Add(options, {"--proc", "/proc", "--dev", "/dev"});
  Add(options, {"--size", std::to_string(kSharedMemoryBytes), "--tmpfs", "/dev/shm"});
  Add(options, {"--size", std::to_string(kTmpBytes), "--tmpfs", "/tmp"});
  for (const Bind& bind : binds) {
    Add(options, {bind.writable ? "--bind" : "--ro-bind", bind.source.native(), bind.target});
  }
  // A write anywhere else fails, where it would otherwise be lost without a word.
  Add(options, {"--remount-ro", "/dev", "--remount-ro", "/", "--chdir", kWorkspacePath});
  return options;
}

}  // namespace deft::sandbox
