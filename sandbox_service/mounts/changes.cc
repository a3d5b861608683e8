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

using Entries = std::map<std::string, v1::FileEntry>;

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
      StatusOr<v1::FileEntry> entry = Describe(path);
      if (entry.ok()) bytes_ += entry->size();
      RETURN_IF_ERROR(CheckMountSize(++count_, bytes_));
      if (!entry.ok()) {
        refused.emplace(path, MessageOf(entry.status()));
        continue;
      }
      if (IsFolder(*entry)) RETURN_IF_ERROR(VisitFolder(path));
      found.emplace(path, *std::move(entry));
    }
    return OkStatus();
  }

  Entries found;
  std::map<std::string, std::string> refused;  // From a path to the reason.

 private:
  // The entry for `path`, or why it can have none.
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
    if (!fs::is_regular_file(status)) {
      return InvalidArgument("{} is a special file, such as a pipe or a socket", Quote(path));
    }
    const uint64_t size = fs::file_size(host);
    RETURN_IF_ERROR(CheckFileSize(path, size));
    fs::permissions(host, fs::perms::owner_read, fs::perm_options::add);
    ASSIGN_OR_RETURN(const Digest digest, HashFile(host));
    const bool executable = (status.permissions() & fs::perms::owner_exec) != fs::perms::none;
    return RegularEntry(path, digest, size, executable);
  }

  fs::path root_;
  uint64_t count_ = 0;
  uint64_t bytes_ = 0;
};

bool IsAtOrBelowAny(std::string_view path, const std::map<std::string, std::string>& places) {
  for (; !path.empty(); path = ParentOf(path)) {
    if (places.contains(std::string(path))) return true;
  }
  return false;
}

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
  for (const auto& [path, reason] : survey.refused) {
    result.discarded.push_back(fmt::format("in {}, {}", mount_path, reason));
  }
  std::set<std::string> known_contents;
  for (const v1::FileEntry& old : before) {
    known_contents.insert(old.digest());
    if (const auto now = survey.found.find(old.path()); now != survey.found.end()) {
      if (SameContent(now->second, old)) survey.found.erase(now);
    } else if (!IsAtOrBelowAny(old.path(), survey.refused)) {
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
