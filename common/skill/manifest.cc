#include "common/skill/manifest.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <utility>

#include <re2/re2.h>

#include "common/base/limits.h"
#include "common/base/text.h"
#include "common/files/path.h"
#include "common/files/tree.h"

namespace deft {
namespace {

constexpr std::string_view kHeader = "deft-skill-v1\n";

std::vector<v1::FileEntry> WithFolders(std::vector<v1::FileEntry> entries) {
  std::set<std::string> folders;
  for (const v1::FileEntry& file : entries) {
    std::string_view folder = ParentOf(file.path());
    while (!folder.empty() && folders.emplace(folder).second) folder = ParentOf(folder);
  }
  for (const std::string& folder : folders) entries.push_back(FolderEntry(folder));
  SortByPath(entries);
  return entries;
}

Status CheckNoCollision(const std::vector<v1::FileEntry>& files) {
  std::map<std::string, std::string> spellings;
  for (const v1::FileEntry& entry : WithFolders(files)) {
    const auto [other, added] = spellings.emplace(FoldCaseAndForm(entry.path()), entry.path());
    if (added) continue;
    if (other->second == entry.path()) {
      return InvalidArgument("the path {} is given twice", Quote(entry.path()));
    }
    return InvalidArgument("the paths {} and {} collide by case or Unicode normalisation",
                           Quote(other->second), Quote(entry.path()));
  }
  return OkStatus();
}

}  // namespace

Status CheckSkillSize(uint64_t files, uint64_t bytes) {
  if (files > kMaxSkillFiles)
    return ResourceExhausted("the skill is over the limit of 2,000 files");
  if (bytes > kMaxSkillBytes) return ResourceExhausted("the skill is over the limit of 64 MiB");
  return OkStatus();
}

Manifest::Manifest(std::vector<v1::FileEntry> files, std::string text)
    : files_(std::move(files)), text_(std::move(text)), digest_(Digest::Of(text_)) {}

StatusOr<Manifest> Manifest::Of(std::vector<v1::FileEntry> files) {
  SortByPath(files);
  std::string text(kHeader);
  uint64_t bytes = 0;
  for (const v1::FileEntry& file : files) {
    RETURN_IF_ERROR(CheckRelativePath(file.path()));
    if (file.path().find('\\') != std::string::npos) {
      return InvalidArgument("the path {} holds a backslash", Quote(file.path()));
    }
    ASSIGN_OR_RETURN(const Digest digest, Digest::Parse(file.digest()));
    bytes += file.size();
    RETURN_IF_ERROR(CheckSkillSize(files.size(), bytes));
    text += fmt::format("{} {} {} {}\n", digest.hex(), file.size(), file.executable() ? 'x' : '-',
                        file.path());
  }
  RETURN_IF_ERROR(CheckNoCollision(files));
  return Manifest(std::move(files), std::move(text));
}

StatusOr<Manifest> Manifest::Parse(std::string_view text) {
  static const RE2 kLine(R"(([0-9a-f]{64}) (\d{1,15}) ([x-]) (.+))");
  if (!text.starts_with(kHeader))
    return InvalidArgument("the manifest lacks its deft-skill-v1 line");

  std::vector<v1::FileEntry> files;
  for (const std::string_view line : SplitLines(text.substr(kHeader.size()))) {
    std::string hex;
    uint64_t size = 0;
    char mode = 0;
    std::string path;
    if (!RE2::FullMatch(line, kLine, &hex, &size, &mode, &path)) {
      return InvalidArgument("the manifest's line {} is malformed", Quote(line));
    }
    ASSIGN_OR_RETURN(const Digest digest, Digest::Parse(std::string(Digest::kPrefix) + hex));
    files.push_back(RegularEntry(path, digest, size, mode == 'x'));
    RETURN_IF_ERROR(CheckSkillSize(files.size(), size));
  }
  ASSIGN_OR_RETURN(Manifest manifest, Of(std::move(files)));
  if (manifest.text() != text) return InvalidArgument("the manifest is not in its canonical form");
  return manifest;
}

std::vector<v1::FileEntry> Manifest::FilesAndFolders() const { return WithFolders(files_); }

const v1::FileEntry* Manifest::Find(std::string_view path) const {
  const auto found = std::ranges::lower_bound(files_, path, std::less(), &v1::FileEntry::path);
  return found != files_.end() && found->path() == path ? &*found : nullptr;
}

const v1::FileEntry* Manifest::instructions() const {
  const v1::FileEntry* usual = Find(kInstructionNames[0]);
  return usual != nullptr ? usual : Find(kInstructionNames[1]);
}

}  // namespace deft
