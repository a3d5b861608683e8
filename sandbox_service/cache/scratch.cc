#include "sandbox_service/cache/scratch.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <string>
#include <system_error>
#include <vector>

#include "common/base/log.h"
#include "common/crypto/digest.h"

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

void RemoveOrLog(const fs::path& folder) {
  if (const Status removed = RemoveFolder(folder); !removed.ok()) {
    Log(LogLevel::kWarning, "{}", MessageOf(removed));
  }
}

void RemoveAbandonedRoots(const fs::path& parent) {
  std::error_code error;
  for (fs::directory_iterator entry(parent, error), end; entry != end; entry.increment(error)) {
    struct stat info{};
    if (entry->path().filename().native().starts_with(kRootPrefix) &&
        lstat(entry->path().c_str(), &info) == 0 && S_ISDIR(info.st_mode) &&
        info.st_uid == getuid()) {
      const StatusOr<Descriptor> lock = LockRoot(entry->path() / kLockName, 0);
      if (lock.ok()) RemoveOrLog(entry->path());
    }
  }
}

}  // namespace

Status RemoveFolder(const fs::path& folder) {
  // Each subfolder is first moved to the top, so no path grows past what the kernel accepts.
  try {
    std::vector<fs::path> pending = {folder};
    while (!pending.empty()) {
      const fs::path current = std::move(pending.back());
      pending.pop_back();
      for (const fs::directory_entry& entry : std::vector(fs::directory_iterator(current), {})) {
        if (!fs::is_directory(entry.symlink_status())) {
          fs::remove(entry.path());
          continue;
        }
        fs::permissions(entry.path(), fs::perms::owner_all);
        pending.push_back(current == folder ? entry.path() : folder / RandomId("moved-"));
        if (current != folder) fs::rename(entry.path(), pending.back());
      }
      if (current != folder) fs::remove(current);
    }
    fs::remove(folder);
  } catch (const fs::filesystem_error& error) {
    return Internal("cannot remove {}: {}", folder.string(), error.code().message());
  }
  return OkStatus();
}

StatusOr<ScratchFolder> ScratchFolder::Create(const fs::path& parent, std::string_view prefix) {
  std::string path = parent / fmt::format("{}XXXXXX", prefix);
  if (mkdtemp(path.data()) == nullptr) {
    return Internal("{}", MessageOf(ErrnoStatus("cannot create a folder in " + parent.string())));
  }
  return ScratchFolder(path);
}

StatusOr<ScratchFolder> ScratchFolder::CreateServiceRoot(const fs::path& parent) {
  RemoveAbandonedRoots(parent);
  ASSIGN_OR_RETURN(ScratchFolder root, Create(parent, kRootPrefix));
  // The lock gets its name only once it is held, or a service starting beside this one could take
  // the folder for abandoned.
  const fs::path unnamed = root.path() / "new-lock";
  ASSIGN_OR_RETURN(root.lock_, LockRoot(unnamed, O_CREAT));
  if (rename(unnamed.c_str(), (root.path() / kLockName).c_str()) != 0) {
    return ErrnoStatus(unnamed.string());
  }
  return root;
}

ScratchFolder::~ScratchFolder() {
  if (!path_.empty()) RemoveOrLog(path_);
}

}  // namespace deft::sandbox
