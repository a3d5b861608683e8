#include "common/skill/pack.h"

#include <algorithm>
#include <system_error>
#include <utility>
#include <vector>

#include "common/base/limits.h"
#include "common/base/text.h"
#include "common/files/path.h"

namespace deft {
namespace {

// Links can multiply empty folders, which the limit on files would not notice.
constexpr size_t kMaxFolders = 10'000;

// Throws fs::filesystem_error.
class Packer {
 public:
  explicit Packer(const fs::path& folder) : root_(fs::canonical(folder)) {}

  StatusOr<SkillBundle> Pack() && {
    RETURN_IF_ERROR(AddFolder(root_, ""));
    return SkillBundle::Of(std::move(files_));
  }

 private:
  // `real` has no links in it. `path` is where the skill will hold it.
  Status AddFolder(const fs::path& real, const std::string& path) {
    if (std::ranges::count(ancestors_, real) > 0) {
      return InvalidArgument("the link {} loops", Quote(path));
    }
    if (++folders_ > kMaxFolders) {
      return ResourceExhausted("the skill is over the limit of 10,000 folders");
    }
    ancestors_.push_back(real);
    for (const fs::directory_entry& entry : fs::directory_iterator(real)) {
      const std::string name = entry.path().filename();
      if (!IsLitter(name)) RETURN_IF_ERROR(Add(entry, JoinPath(path, name)));
    }
    ancestors_.pop_back();
    return OkStatus();
  }

  Status Add(const fs::directory_entry& entry, const std::string& path) {
    RETURN_IF_ERROR(CheckRelativePath(path));
    fs::path real = entry.path();
    if (entry.is_symlink()) {
      ASSIGN_OR_RETURN(real, FollowLink(real, path));
    }
    const fs::file_status status = fs::status(real);
    if (fs::is_directory(status)) return AddFolder(real, path);
    if (!fs::is_regular_file(status)) {
      return InvalidArgument("{} is a special file, such as a pipe or a socket", Quote(path));
    }
    bytes_ += fs::file_size(real);
    RETURN_IF_ERROR(CheckSkillSize(files_.size() + 1, bytes_));
    ASSIGN_OR_RETURN(std::string content, ReadHostFile(real, kMaxSkillBytes));
    const bool executable = (status.permissions() & fs::perms::owner_exec) != fs::perms::none;
    files_.push_back({path, executable, std::move(content)});
    return OkStatus();
  }

  StatusOr<fs::path> FollowLink(const fs::path& link, const std::string& path) const {
    std::error_code error;
    fs::path target = fs::canonical(link, error);
    if (error == std::errc::too_many_symbolic_link_levels) {
      return InvalidArgument("the link {} loops", Quote(path));
    }
    if (error) return InvalidArgument("the link {} is broken: {}", Quote(path), error.message());
    RETURN_IF_ERROR(CheckLinkTarget(path, target, root_));
    return target;
  }

  const fs::path root_;
  std::vector<fs::path> ancestors_;
  std::vector<SkillFile> files_;
  size_t folders_ = 0;
  uint64_t bytes_ = 0;
};

}  // namespace

bool IsLitter(std::string_view name) {
  return name == ".git" || name == "__pycache__" || name == ".DS_Store" || name == "__MACOSX";
}

Status CheckLinkTarget(std::string_view link, const fs::path& target, const fs::path& root) {
  for (const fs::path& segment : target.lexically_relative(root)) {
    if (segment == "..") return InvalidArgument("the link {} leaves the skill", Quote(link));
    if (IsLitter(segment.native()))
      return InvalidArgument("the link {} names a file that is left out of skills", Quote(link));
  }
  return OkStatus();
}

StatusOr<SkillBundle> PackSkill(const fs::path& folder) {
  try {
    return Packer(folder).Pack();
  } catch (const fs::filesystem_error& error) {
    return FailedPrecondition("cannot read {}: {}", error.path1().string(), error.code().message());
  }
}

}  // namespace deft
