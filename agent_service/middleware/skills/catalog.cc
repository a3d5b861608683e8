#include "agent_service/middleware/skills/catalog.h"

#include <utility>

#include "deft/v1/sandbox.pb.h"

namespace deft::agent {

Catalog::Catalog(Resolution resolution, AccessPolicy policy)
    : resolution_(std::move(resolution)), policy_(std::move(policy)) {
  for (size_t i = 0; i < entries().size(); ++i) {
    by_name_.emplace(entries()[i].description.name(), i);
    by_path_.emplace(entries()[i].description.path(), i);
    if (entries()[i].skill->release) namespaces_.insert(entries()[i].description.namespace_());
  }
  usual_shell_skills_ = ForShell({});
}

const CatalogEntry* Catalog::Find(std::string_view name) const {
  const auto place = by_name_.find(name);
  return place == by_name_.end() ? nullptr : &entries()[place->second];
}

const CatalogEntry* Catalog::FindByPath(std::string_view path) const {
  const auto place = by_path_.find(path);
  return place == by_path_.end() ? nullptr : &entries()[place->second];
}

bool Catalog::IsMounted(const CatalogEntry& entry, const std::set<std::string>& revealed) {
  return !entry.skill->is_editable() &&
         (!entry.description.hidden() || revealed.contains(entry.skill->name()));
}

std::shared_ptr<const ShellSkills> Catalog::ForShell(const std::set<std::string>& revealed) const {
  if (revealed.empty() && usual_shell_skills_ != nullptr) return usual_shell_skills_;
  auto skills = std::make_shared<ShellSkills>();
  v1::SkillSet set;
  for (const auto& [name, place] : by_name_) {
    const Skill& skill = *entries()[place].skill;
    if (!IsMounted(entries()[place], revealed) || !IsWhollyReadable(skill, policy_)) continue;
    v1::MountedSkill& mounted = *set.add_skills();
    mounted.set_name(name);
    mounted.set_digest(skill.digest.text());
    if (!skill.release) continue;
    *mounted.mutable_release() = skill.release->envelope();
    skills->namespaces.insert(skill.release->statement().namespace_());
  }
  skills->blob = std::make_shared<const std::string>(set.SerializeAsString());
  skills->digest = Digest::Of(*skills->blob).text();
  return skills;
}

}  // namespace deft::agent
