#include "cli/intake/intake.h"

#include <system_error>

#include "cli/intake/archive.h"
#include "cli/intake/git.h"
#include "cli/terminal.h"
#include "common/base/limits.h"
#include "common/base/text.h"
#include "common/crypto/digest.h"
#include "common/files/path.h"
#include "common/skill/folder.h"

namespace deft::cli {
namespace {

// Skills are found through links, so one that left `root` could publish this machine's own files.
Status CheckStaysIn(const fs::path& root, const fs::path& path) {
  std::error_code leads_nowhere;
  const fs::path target = fs::canonical(path, leads_nowhere);
  if (leads_nowhere || target == root || IsBelow(target.native(), root.native())) return OkStatus();
  return InvalidArgument("the link {} leads outside it",
                         Quote(path.lexically_relative(root).native()));
}

Status Unpack(const std::string& source, const std::string& ref, bool is_git, Intake& intake) {
  ASSIGN_OR_RETURN(intake.scratch, ScratchFolder::Create());
  intake.path = intake.scratch->path();
  v1::Origin& origin = intake.origin;
  if (is_git) {
    const std::string url = IsGitUrl(source) ? source : fs::absolute(source).string();
    origin.set_repository(WithoutCredentials(url));
    origin.set_ref(ref);
    PrintNote("fetching " + origin.repository());
    return MoveInto(*origin.mutable_commit(), CheckOut(url, ref, intake.path));
  }
  ASSIGN_OR_RETURN(const std::string bytes, ReadHostFile(source, kMaxFileBytes));
  origin.set_archive(fs::path(source).filename());
  origin.set_archive_digest(Digest::Of(bytes).text());
  return ExtractArchive(bytes, intake.path);
}

Status Fill(const std::string& source, const std::string& ref, const std::string& subfolder,
            Intake& intake) {
  const bool is_git = !ref.empty() || IsGitUrl(source);
  if (is_git || (fs::is_regular_file(source) && !source.ends_with(".md")))
    RETURN_IF_ERROR(Unpack(source, ref, is_git, intake));
  if (!subfolder.empty() && subfolder != ".") {
    const std::string relative = (fs::path(subfolder) / "").lexically_normal().parent_path();
    RETURN_IF_ERROR(Annotate(CheckRelativePath(relative), "--path"));
    intake.path /= relative;
    if (!fs::is_directory(intake.path)) return NotFound("it has no folder {}", Quote(relative));
  }
  if (!intake.scratch) return OkStatus();
  // All of it, since a link below the subfolder may lead to a folder with links of its own.
  for (const fs::directory_entry& entry :
       fs::recursive_directory_iterator(intake.scratch->path())) {
    if (entry.is_symlink()) RETURN_IF_ERROR(CheckStaysIn(intake.scratch->path(), entry.path()));
  }
  return OkStatus();
}

}  // namespace

StatusOr<Intake> Intake::Open(const std::string& source, const std::string& ref,
                              const std::string& subfolder) {
  Intake intake{source};
  RETURN_IF_ERROR(Annotate(Fill(source, ref, subfolder, intake), WithoutCredentials(source)));
  return intake;
}

v1::Origin Intake::OriginOf(const fs::path& folder) const {
  v1::Origin its = origin;
  if (scratch && folder != scratch->path())
    its.set_path(ToValidUtf8(folder.lexically_relative(scratch->path()).native()));
  return its;
}

std::string Intake::NameOf(const fs::path& folder) const {
  if (scratch && folder == scratch->path()) return "";
  return ToValidUtf8(FolderName(folder));
}

std::string Intake::LabelOf(const fs::path& folder) const {
  if (!scratch) return folder;
  return JoinPath(origin.archive().empty() ? origin.repository() : origin.archive(),
                  OriginOf(folder).path());
}

}  // namespace deft::cli
