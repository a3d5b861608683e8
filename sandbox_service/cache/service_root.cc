#include "sandbox_service/cache/service_root.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <string_view>
#include <system_error>

namespace deft::sandbox {
namespace {

constexpr std::string_view kRootPrefix = "deft-sandbox-";
constexpr std::string_view kLockName = "lock";

// Holds the lock of a service's root, unless a living service does.
StatusOr<Descriptor> LockRoot(const fs::path& lock, int flags) {
  ASSIGN_OR_RETURN(Descriptor file, Descriptor::Open(lock, O_RDONLY | O_NOFOLLOW | flags, 0600));
  if (flock(file.get(), LOCK_EX | LOCK_NB) != 0) return ErrnoStatus(lock.string());
  return file;
}

void RemoveAbandonedRoots(const fs::path& parent) {
  std::error_code error;
  for (fs::directory_iterator entry(parent, error), end; entry != end; entry.increment(error)) {
    struct stat info{};
    if (entry->path().filename().native().starts_with(kRootPrefix) &&
        lstat(entry->path().c_str(), &info) == 0 && S_ISDIR(info.st_mode) &&
        info.st_uid == getuid()) {
      const StatusOr<Descriptor> lock = LockRoot(entry->path() / kLockName, 0);
      if (lock.ok()) RemoveFolder(entry->path());
    }
  }
}

}  // namespace

StatusOr<ServiceRoot> ServiceRoot::Create(const fs::path& parent) {
  RemoveAbandonedRoots(parent);
  ASSIGN_OR_RETURN(ScratchFolder folder, ScratchFolder::Create(parent, kRootPrefix));
  // The lock gets its name only once it is held, or a service starting beside this one could take
  // the folder for abandoned.
  const fs::path unnamed = folder.path() / "new-lock";
  ASSIGN_OR_RETURN(Descriptor lock, LockRoot(unnamed, O_CREAT));
  if (rename(unnamed.c_str(), (folder.path() / kLockName).c_str()) != 0) {
    return ErrnoStatus(unnamed.string());
  }
  return ServiceRoot(std::move(lock), std::move(folder));
}

}  // namespace deft::sandbox
