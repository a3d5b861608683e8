// Which skills an agent has, out of all that its sources hold.
#pragma once

#include <memory>
#include <vector>

#include "agent_service/skills/sources/configured_source.h"
#include "deft/v1/events.pb.h"

namespace deft::agent {

struct LoadedSource {
  const ConfiguredSource* source;
  std::shared_ptr<const SourceSnapshot> snapshot;
};

struct CatalogEntry {
  CatalogEntry(std::shared_ptr<const Skill> its_skill, const ConfiguredSource& its_source);

  bool unlocks_tools() const { return skill->release || source->config.may_unlock_tools(); }

  std::shared_ptr<const Skill> skill;
  const ConfiguredSource* source;
  v1::LoadedSkill description;
};

struct Resolution {
  Diagnostics& DiagnosticsOf(bool is_unseen) {
    return is_unseen ? private_diagnostics : shared_diagnostics;
  }

  std::vector<const ConfiguredSource*> sources;
  std::vector<CatalogEntry> entries;  // One for each name.
  Diagnostics shared_diagnostics;
  // About skills that the model is not to know of.
  Diagnostics private_diagnostics;
};

// The last skill of a name wins, and takes the first one's place in the list. An unsigned skill
// displaces a signed one only if its source may. A skill that its source excludes, or whose
// SKILL.md the agent may not read, displaces nothing. Whatever is left out is reported, but for
// the skills named `on_trial`, which only the source for trials may give.
Resolution Resolve(const std::vector<LoadedSource>& sources, const AccessPolicy& policy,
                   const Platform& platform, std::string_view on_trial);

// Whether commands get the skill. The sandbox mounts only whole skills, so one with any file that
// they may not read is left out.
bool IsWhollyReadable(const Skill& skill, const AccessPolicy& policy);

}  // namespace deft::agent
