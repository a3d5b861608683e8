// Where a run's skills come from.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent_service/loop/run.h"
#include "common/skill/bundle.h"
#include "common/skill/verified_skill.h"

namespace deft::agent {

// A skill that loads. Its files and its manifest are blobs in the store of the tenant it is for.
struct Skill {
  // The two ways to get one. Both may block.
  static StatusOr<std::shared_ptr<const Skill>> FromRelease(const VerifiedSkill& verified,
                                                            v1::Frontmatter frontmatter, Run& run);
  static StatusOr<std::shared_ptr<const Skill>> FromUnsigned(const SkillBundle& bundle,
                                                             v1::Frontmatter frontmatter, Run& run);

  const std::string& name() const { return frontmatter.name(); }

  v1::Frontmatter frontmatter;
  Digest digest;
  std::vector<v1::FileEntry> entries;  // Files and folders, sorted by path.
  std::string instructions_file;       // "SKILL.md", or rarely "skill.md".
  std::optional<VerifiedRelease> release;
};

// What a source holds at one moment. A skill that is invalid is only in the diagnostics.
struct SourceSnapshot {
  std::vector<std::shared_ptr<const Skill>> skills;
  Diagnostics diagnostics;
};

// Thread-safe: one instance serves every run of an agent.
class SkillSource {
 public:
  virtual ~SkillSource() = default;

  // May return the very snapshot that it returned before, if nothing has changed. It fails only
  // when it cannot tell what the run should have; whatever is wrong with a skill is a diagnostic.
  virtual Task<StatusOr<std::shared_ptr<const SourceSnapshot>>> Load(Run& run) const = 0;
};

}  // namespace deft::agent
