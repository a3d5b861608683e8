#include "common/skill/bundle.h"

#include <utility>

#include "common/files/chunks.h"
#include "common/files/path.h"
#include "common/files/tree.h"

namespace deft {

StatusOr<SkillBundle> SkillBundle::Of(std::vector<SkillFile> files) {
  std::vector<v1::FileEntry> entries;
  std::map<std::string, std::string> blobs;
  for (SkillFile& file : files) {
    const Digest digest = Digest::Of(file.content);
    entries.push_back(RegularEntry(file.path, digest, file.content.size(), file.executable));
    blobs.emplace(digest.text(), std::move(file.content));
  }
  ASSIGN_OR_RETURN(Manifest manifest, Manifest::Of(std::move(entries)));
  return SkillBundle(std::move(manifest), std::move(blobs));
}

SkillReading SkillBundle::Read(Reading reading, std::string_view location,
                               std::string_view folder) const {
  const v1::FileEntry* file = manifest_.instructions();
  if (file == nullptr) {
    return {.diagnostics = {Error(JoinPath(location, "SKILL.md"),
                                  {"no-skill-file", 0, "the skill has no SKILL.md",
                                   "Put one at the top of its folder"})}};
  }
  const std::string path = JoinPath(location, file->path());
  SkillReading result = ReadFrontmatter(blobs_.at(file->digest()), reading, path, folder);
  if (file->path() != "SKILL.md") {
    result.diagnostics.push_back(
        Warning(path, {"file-name-case", 1, "other hosts look only for SKILL.md, in capitals",
                       "Rename the file"}));
  }
  return result;
}

bool SendSkillFile(const v1::FileEntry& file, std::string_view content,
                   const std::function<bool(v1::SkillFileChunk)>& send) {
  for (const std::string_view data : Chunks(content)) {
    v1::SkillFileChunk chunk;
    chunk.set_path(file.path());
    chunk.set_executable(file.executable());
    chunk.set_data(data.data(), data.size());
    if (!send(std::move(chunk))) return false;
  }
  return true;
}

bool SendSkill(const SkillBundle& bundle, const std::function<bool(v1::SkillFileChunk)>& send) {
  return std::ranges::all_of(bundle.manifest().files(), [&](const v1::FileEntry& file) {
    return SendSkillFile(file, bundle.blobs().at(file.digest()), send);
  });
}

Status BundleReceiver::Add(const v1::SkillFileChunk& chunk) {
  if (files_.empty() || files_.back().path != chunk.path()) {
    RETURN_IF_ERROR(CheckRelativePath(chunk.path()));
    files_.push_back({.path = chunk.path(), .executable = chunk.executable()});
  }
  bytes_ += chunk.data().size();
  RETURN_IF_ERROR(CheckSkillSize(files_.size(), bytes_));
  files_.back().content += chunk.data();
  return OkStatus();
}

}  // namespace deft
