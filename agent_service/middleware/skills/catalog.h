#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "agent_service/middleware/skills/source.h"
#include "deft/v1/config.pb.h"
#include "deft/v1/events.pb.h"

namespace deft::agent {

struct LoadedSource {
  const v1::SkillSourceConfig* config;
  std::shared_ptr<const SourceSnapshot> snapshot;

  friend bool operator==(const LoadedSource&, const LoadedSource&) = default;
};

struct CatalogEntry {
  std::shared_ptr<const Skill> skill;
  v1::LoadedSkill description;
};

// The skills that a run has, one for each name. Immutable, so runs share it.
class Catalog {
 public:
  // The last skill of a name wins, and takes the first one's place in the list. An unsigned skill
  // displaces a signed one only if its source may. Whichever loses is reported.
  explicit Catalog(std::vector<LoadedSource> sources);

  const std::vector<LoadedSource>& sources() const { return sources_; }
  const std::vector<CatalogEntry>& entries() const { return entries_; }
  const Diagnostics& diagnostics() const { return diagnostics_; }

  // Null if there is no such skill.
  const CatalogEntry* Find(std::string_view name) const;

  // The SkillSet for the sandbox, and the namespaces whose indexes must go with it.
  const std::shared_ptr<const std::string>& set_blob() const { return set_blob_; }
  const std::string& set_digest() const { return set_digest_; }
  const std::set<std::string>& namespaces() const { return namespaces_; }

 private:
  void Add(const std::shared_ptr<const Skill>& skill, const v1::SkillSourceConfig& source);

  std::vector<LoadedSource> sources_;
  std::vector<CatalogEntry> entries_;
  std::map<std::string, size_t, std::less<>> places_;
  Diagnostics diagnostics_;
  std::shared_ptr<const std::string> set_blob_;
  std::string set_digest_;
  std::set<std::string> namespaces_;
};

}  // namespace deft::agent
