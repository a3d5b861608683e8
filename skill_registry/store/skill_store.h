#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/status.h"
#include "common/skill/bundle.h"
#include "common/storage/database.h"
#include "deft/v1/registry.pb.h"

namespace deft::registry {

struct NamespaceId {
  std::string tenant;  // Its owner.
  std::string name;
};

v1::IndexedSkill ToIndexed(const v1::Skill& skill);

// Immutable skill versions on disk. Thread-safe. Names and versions must hold no NUL.
class SkillStore {
 public:
  static StatusOr<std::unique_ptr<SkillStore>> Open(const fs::path& folder);

  // Given a skill as it stands, which has no versions if it is new, updates it and returns the
  // version to add. Returns nothing to leave the store as it is.
  using Plan = std::function<StatusOr<std::optional<v1::SkillVersion>>(v1::Skill& skill)>;

  // Stores the planned version, its files, the updated skill and the namespace's next sequence
  // number in one write, which is durable once OK is returned. Plans for one namespace run one at a
  // time. A file that the tenant already has is not stored again.
  Status Add(const NamespaceId& id, const std::string& name, const SkillBundle& bundle,
             const Plan& plan);

  // NOT_FOUND: there is no such skill, or no such version.
  StatusOr<v1::Skill> GetSkill(const NamespaceId& id, std::string_view name) const;
  StatusOr<v1::SkillVersion> GetVersion(const NamespaceId& id, std::string_view name,
                                        std::string_view version) const;

  // DATA_LOSS: the file, which a version lists, is not there.
  StatusOr<std::string> ReadFile(const NamespaceId& id, const v1::FileEntry& file) const;

  // Up to `limit` skills that sort after the namespace and name given. An empty `id.name` stands
  // for all of the tenant's namespaces.
  StatusOr<std::vector<v1::Skill>> List(const NamespaceId& id, std::string_view after_namespace,
                                        std::string_view after_name, size_t limit) const;

  StatusOr<uint64_t> SequenceOf(const NamespaceId& id) const;

  // The namespace at one moment, with no expiry set.
  StatusOr<v1::Index> ReadIndex(const NamespaceId& id) const;

 private:
  explicit SkillStore(std::unique_ptr<Database> database) : database_(std::move(database)) {}

  std::unique_ptr<Database> database_;
};

}  // namespace deft::registry
