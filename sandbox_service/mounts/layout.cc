#include "sandbox_service/mounts/layout.h"

#include "common/files/tree.h"

namespace deft::sandbox {

Status LayOut(const std::vector<v1::FileEntry>& entries, const BlobCache& cache,
              const fs::path& folder) {
  try {
    fs::create_directory(folder);
    for (const v1::FileEntry& entry : entries) {
      const fs::path path = folder / entry.path();
      if (IsFolder(entry)) {
        fs::create_directory(path);
      } else if (IsLink(entry)) {
        fs::create_symlink(entry.link_target(), path);
      } else {
        ASSIGN_OR_RETURN(const Digest digest, Digest::Parse(entry.digest()));
        fs::copy_file(cache.PathOf(digest), path);
        fs::permissions(path, static_cast<fs::perms>(entry.executable() ? 0755 : 0644));
      }
    }
  } catch (const fs::filesystem_error& error) {
    return Internal("cannot lay out a mount: {}", error.code().message());
  }
  return OkStatus();
}

}  // namespace deft::sandbox
