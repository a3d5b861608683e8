#include "sandbox_service/mounts/changes.h"

#include <fcntl.h>

#include <map>
#include <set>
#include <utility>

#include "common/base/text.h"
#include "common/files/path.h"
#include "common/files/tree.h"

namespace deft::sandbox {
namespace {

StatusOr<Digest> HashFile(const fs::path& path) {
  ASSIGN_OR_RETURN(const Descriptor file, Descriptor::Open(path, O_RDONLY | O_NOFOLLOW));
  Hasher hasher;
  while (true) {
    ASSIGN_OR_RETURN(const std::string piece, file.ReadSome());
    if (piece.empty()) return std::move(hasher).Finish();
    hasher.Add(piece);
  }
}

// Lists what a command left in a folder. Throws fs::filesystem_error.
class Survey {
 public:
  explicit Survey(fs::path root) : root_(std::move(root)) {}

  Status VisitFolder(const std::string& folder) {
    // The command may have locked its owner, which is also us, out.
    fs::permissions(root_ / folder, fs::perms::owner_all);
    for (const fs::directory_entry& child :
         std::vector(fs::directory_iterator(root_ / folder), {})) {
      const std::string path = JoinPath(folder, child.path().filename().native());
      if (fs::is_other(child.symlink_status())) {
        special_files.push_back(path);
        continue;
      }
      ASSIGN_OR_RETURN(const v1::FileEntry entry, Describe(path));
      found.emplace(path, entry);
      bytes_ += entry.size();
      RETURN_IF_ERROR(CheckMountSize(found.size(), bytes_));
      if (IsFolder(entry)) RETURN_IF_ERROR(VisitFolder(path));
    }
    return OkStatus();
  }

  std::map<std::string, v1::FileEntry> found;
  std::vector<std::string> special_files;

 private:
  StatusOr<v1::FileEntry> Describe(const std::string& path) const {
    RETURN_IF_ERROR(CheckRelativePath(path));
    const fs::path host = root_ / path;
    const fs::file_status status = fs::symlink_status(host);
    if (fs::is_directory(status)) return FolderEntry(path);
    if (fs::is_symlink(status)) {
      v1::FileEntry link;
      link.set_path(path);
      link.set_type(v1::FILE_TYPE_LINK);
      link.set_link_target(fs::read_symlink(host).native());
      RETURN_IF_ERROR(CheckEntry(link));
      return link;
    }
    const uint64_t size = fs::file_size(host);
    RETURN_IF_ERROR(CheckFileSize(path, size));
    fs::permissions(host, fs::perms::owner_read, fs::perm_options::add);
    ASSIGN_OR_RETURN(const Digest digest, HashFile(host));
    const bool executable = (status.permissions() & fs::perms::owner_exec) != fs::perms::none;
    return RegularEntry(path, digest, size, executable);
  }

  fs::path root_;
  uint64_t bytes_ = 0;
};

}  // namespace

StatusOr<MountChanges> CollectChanges(const fs::path& folder, std::string_view mount_path,
                                      const std::vector<v1::FileEntry>& before,
                                      const BlobCache& cache) {
  Survey survey(folder);
  try {
    RETURN_IF_ERROR(survey.VisitFolder(""));
  } catch (const fs::filesystem_error& error) {
    return Internal("cannot read what the command left: {}", error.code().message());
  }

  MountChanges result;
  for (const std::string& path : survey.special_files) {
    result.discarded.push_back(Quote(JoinPath(mount_path, path)) + ", which is a pipe or a socket");
  }
  std::set<std::string> known_contents;
  for (const v1::FileEntry& old : before) {
    known_contents.insert(old.digest());
    if (const auto now = survey.found.find(old.path()); now != survey.found.end()) {
      if (SameContent(now->second, old)) survey.found.erase(now);
    } else {
      v1::FileChange& change = result.changes.emplace_back();
      change.mutable_entry()->set_path(JoinPath(mount_path, old.path()));
      change.set_deleted(true);
    }
  }
  for (auto& [path, entry] : survey.found) {
    if (IsRegular(entry) && known_contents.insert(entry.digest()).second) {
      ASSIGN_OR_RETURN(const Digest digest, Digest::Parse(entry.digest()));
      RETURN_IF_ERROR(cache.Adopt(folder / path, digest));
      result.new_blobs.push_back(digest);
    }
    entry.set_path(JoinPath(mount_path, path));
    *result.changes.emplace_back().mutable_entry() = std::move(entry);
  }
  return result;
}

}  // namespace deft::sandbox
