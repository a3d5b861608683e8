#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "agent_service/middleware/skills/resolution.h"

namespace deft::agent {

// The SkillSet for the sandbox, and the namespaces whose indexes must go with it.
struct ShellSkills {
  std::shared_ptr<const std::string> blob;
  std::string digest;
  std::set<std::string> namespaces;
};

// The skills that a run has, one for each name. Immutable, so runs share it.
class Catalog {
 public:
  Catalog(Resolution resolution, AccessPolicy policy);

  const Resolution& resolution() const { return resolution_; }
  const std::vector<CatalogEntry>& entries() const { return resolution_.entries; }

  // Of its signed skills.
  const std::set<std::string>& namespaces() const { return namespaces_; }

  // By name, and by the path of its SKILL.md. Null if there is no such skill.
  const CatalogEntry* Find(std::string_view name) const;
  const CatalogEntry* FindByPath(std::string_view path) const;

  // Whether `entry` is under /skills. A hidden skill is only if it is among those `revealed`.
  static bool IsMounted(const CatalogEntry& entry, const std::set<std::string>& revealed);

  // With no skill revealed, this costs nothing.
  std::shared_ptr<const ShellSkills> ForShell(const std::set<std::string>& revealed) const;

 private:
  Resolution resolution_;
  AccessPolicy policy_;
  std::map<std::string, size_t, std::less<>> by_name_;
  std::map<std::string, size_t, std::less<>> by_path_;
  std::set<std::string> namespaces_;
  std::shared_ptr<const ShellSkills> usual_shell_skills_;
};

}  // namespace deft::agent
