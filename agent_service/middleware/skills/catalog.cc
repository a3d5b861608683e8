#include "agent_service/middleware/skills/catalog.h"

#include <utility>

#include "common/base/text.h"
#include "common/files/path.h"
#include "deft/v1/sandbox.pb.h"

namespace deft::agent {
namespace {

v1::LoadedSkill Describe(const Skill& skill, const std::string& source) {
  v1::LoadedSkill loaded;
  loaded.set_name(skill.name());
  loaded.set_source(source);
  loaded.set_digest(skill.digest.text());
  loaded.set_path(fmt::format("{}/{}/{}", kSkillsPath, skill.name(), skill.instructions_file));
  loaded.set_signed_(skill.release.has_value());
  if (skill.release) loaded.set_version(skill.release->statement().version());
  return loaded;
}

}  // namespace

Catalog::Catalog(std::vector<LoadedSource> sources) : sources_(std::move(sources)) {
  for (const auto& [config, snapshot] : sources_) {
    diagnostics_.insert(diagnostics_.end(), snapshot->diagnostics.begin(),
                        snapshot->diagnostics.end());
    for (const auto& skill : snapshot->skills) Add(skill, *config);
  }

  v1::SkillSet set;
  for (const auto& [name, place] : places_) {
    const Skill& skill = *entries_[place].skill;
    v1::MountedSkill& mounted = *set.add_skills();
    mounted.set_name(name);
    mounted.set_digest(skill.digest.text());
    if (!skill.release) continue;
    *mounted.mutable_release() = skill.release->envelope();
    namespaces_.insert(skill.release->statement().namespace_());
  }
  set_blob_ = std::make_shared<const std::string>(set.SerializeAsString());
  set_digest_ = Digest::Of(*set_blob_).text();
}

void Catalog::Add(const std::shared_ptr<const Skill>& skill, const v1::SkillSourceConfig& source) {
  CatalogEntry entry{skill, Describe(*skill, source.source())};
  const auto [place, is_new] = places_.emplace(skill->name(), entries_.size());
  if (is_new) {
    entries_.push_back(std::move(entry));
    return;
  }
  CatalogEntry& earlier = entries_[place->second];
  const std::string& earlier_source = earlier.description.source();
  if (earlier.skill->release && !skill->release && !source.may_shadow_signed()) {
    diagnostics_.push_back(Warning(
        source.source(), {"unsigned-shadow", 0,
                          fmt::format("its unsigned {} is skipped, because {} has a signed one",
                                      Quote(skill->name()), earlier_source),
                          "Set may_shadow_signed on this source to use it"}));
    return;
  }
  diagnostics_.push_back(
      Warning(earlier_source, {"shadowed", 0,
                               fmt::format("its {} is shadowed by a later one in {}",
                                           Quote(skill->name()), source.source()),
                               "Rename one if both are wanted"}));
  earlier = std::move(entry);
}

const CatalogEntry* Catalog::Find(std::string_view name) const {
  const auto place = places_.find(name);
  return place == places_.end() ? nullptr : &entries_[place->second];
}

}  // namespace deft::agent
