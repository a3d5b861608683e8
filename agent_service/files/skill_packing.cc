#include "agent_service/files/skill_packing.h"

#include <algorithm>
#include <utility>

#include "common/base/text.h"
#include "common/files/path.h"
#include "common/files/tree.h"
#include "common/skill/pack.h"

namespace deft::agent {
namespace {

struct Packer {
  // Links that loop end at the limit on a path's length, or on folders.
  Status Add(const v1::FileEntry& folder, const std::string& as) {
    RETURN_IF_ERROR(CheckSkillSize(std::max(entries.size(), ++folders), 0));
    ASSIGN_OR_RETURN(std::vector<v1::FileEntry> children, files.List(folder, false));
    for (v1::FileEntry& child : children) {
      if (IsLitter(NameOf(child.path()))) continue;
      const std::string path = JoinPath(as, NameOf(child.path()));
      RETURN_IF_ERROR(CheckRelativePath(path));
      if (IsLink(child)) {
        ASSIGN_OR_RETURN(child, Annotate(files.Stat(child.path()), "the link " + Quote(path)));
        RETURN_IF_ERROR(CheckLinkTarget(path, child.path(), root));
      }
      if (IsFolder(child)) {
        RETURN_IF_ERROR(Add(child, path));
      } else {
        entries.emplace_back(std::move(child)).set_path(path);
      }
    }
    return OkStatus();
  }

  const FileTree& files;
  const std::string& root;
  std::vector<v1::FileEntry> entries;
  size_t folders = 0;
};

}  // namespace

StatusOr<Manifest> PackOwnSkill(const FileTree& files, const v1::FileEntry& folder) {
  Packer packer{files, folder.path()};
  RETURN_IF_ERROR(packer.Add(folder, ""));
  ASSIGN_OR_RETURN(Manifest manifest, Manifest::Of(std::move(packer.entries)));
  if (manifest.instructions() == nullptr) return InvalidArgument("it has no file named SKILL.md");
  return manifest;
}

}  // namespace deft::agent
