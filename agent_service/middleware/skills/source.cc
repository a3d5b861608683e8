#include "agent_service/middleware/skills/source.h"

#include <utility>

namespace deft::agent {
namespace {

StatusOr<std::shared_ptr<const Skill>> Keep(const SkillBundle& bundle, v1::Frontmatter frontmatter,
                                            std::optional<VerifiedRelease> release, Run& run) {
  const Manifest& manifest = bundle.manifest();
  CHECK(manifest.instructions() != nullptr);
  const std::string& tenant = run.caller().tenant;
  for (const auto& [digest, content] : bundle.blobs()) {
    RETURN_IF_ERROR(run.store().PutBlob(tenant, Digest::Parse(digest).value(), content));
  }
  RETURN_IF_ERROR(run.store().PutBlob(tenant, manifest.digest(), manifest.text()));
  return std::make_shared<const Skill>(Skill{std::move(frontmatter), manifest.digest(),
                                             manifest.FilesAndFolders(),
                                             manifest.instructions()->path(), std::move(release)});
}

}  // namespace

StatusOr<std::shared_ptr<const Skill>> Skill::FromRelease(const VerifiedSkill& verified,
                                                          v1::Frontmatter frontmatter, Run& run) {
  return Keep(verified.bundle(), std::move(frontmatter), verified.release(), run);
}

StatusOr<std::shared_ptr<const Skill>> Skill::FromUnsigned(const SkillBundle& bundle,
                                                           v1::Frontmatter frontmatter, Run& run) {
  return Keep(bundle, std::move(frontmatter), std::nullopt, run);
}

}  // namespace deft::agent
