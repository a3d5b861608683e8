#include "skill_registry/store/skill_store.h"

#include <utility>

#include "common/base/text.h"
#include "deft/storage/v1/records.pb.h"

namespace deft::registry {
namespace {

using storage::v1::NamespaceRecord;

// Format 1:
//   tenant, "namespace", namespace                   NamespaceRecord
//   tenant, "skill", namespace, name                 v1::Skill
//   tenant, "version", namespace, name, version      v1::SkillVersion
//   tenant, "blob", digest                           the bytes
constexpr int kFormat = 1;

// The epoch of a store that has never been restored from a backup.
constexpr uint64_t kEpoch = 1;

std::string NamespaceKey(const NamespaceId& id) { return Key({id.tenant, "namespace", id.name}); }

std::string SkillsPrefix(const NamespaceId& id) {
  return id.name.empty() ? Key({id.tenant, "skill"}) : Key({id.tenant, "skill", id.name});
}

std::string SkillKey(const NamespaceId& id, std::string_view name) {
  return Key({id.tenant, "skill", id.name, name});
}

std::string VersionKey(const NamespaceId& id, std::string_view name, std::string_view version) {
  return Key({id.tenant, "version", id.name, name, version});
}

std::string BlobKey(const NamespaceId& id, std::string_view digest) {
  return Key({id.tenant, "blob", digest});
}

StatusOr<NamespaceRecord> ReadNamespace(const DatabaseReader& reader, const NamespaceId& id) {
  ASSIGN_OR_RETURN(auto record, reader.GetRecord<NamespaceRecord>(NamespaceKey(id)));
  return std::move(record).value_or(NamespaceRecord());
}

}  // namespace

StatusOr<std::unique_ptr<SkillStore>> SkillStore::Open(const fs::path& folder) {
  ASSIGN_OR_RETURN(auto database, Database::Open(folder, "deft-registry", kFormat));
  return std::unique_ptr<SkillStore>(new SkillStore(std::move(database)));
}

Status SkillStore::Add(const NamespaceId& id, const std::string& name, const SkillBundle& bundle,
                       const Plan& plan) {
  return database_->Commit([&](Transaction& transaction) -> Status {
    RETURN_IF_ERROR(transaction.Lock(NamespaceKey(id)));
    ASSIGN_OR_RETURN(auto stored, transaction.GetRecord<v1::Skill>(SkillKey(id, name)));
    v1::Skill skill = std::move(stored).value_or(v1::Skill());
    skill.set_namespace_(id.name);
    skill.set_name(name);
    ASSIGN_OR_RETURN(const std::optional<v1::SkillVersion> version, plan(skill));
    if (!version) return OkStatus();

    // In digest order, so that two namespaces that share new files cannot deadlock on them.
    for (const auto& [digest, content] : bundle.blobs()) {
      ASSIGN_OR_RETURN(const auto existing, transaction.Get(BlobKey(id, digest)));
      if (!existing) RETURN_IF_ERROR(transaction.Put(BlobKey(id, digest), content));
    }
    ASSIGN_OR_RETURN(NamespaceRecord record, ReadNamespace(transaction, id));
    record.set_sequence(record.sequence() + 1);
    RETURN_IF_ERROR(transaction.Put(NamespaceKey(id), record.SerializeAsString()));
    RETURN_IF_ERROR(transaction.Put(SkillKey(id, name), skill.SerializeAsString()));
    return transaction.Put(VersionKey(id, name, version->version()), version->SerializeAsString());
  });
}

StatusOr<v1::Skill> SkillStore::GetSkill(const NamespaceId& id, std::string_view name) const {
  ASSIGN_OR_RETURN(auto skill, database_->GetRecord<v1::Skill>(SkillKey(id, name)));
  if (!skill) return NotFound("there is no skill {} in the namespace {}", Quote(name), id.name);
  return *std::move(skill);
}

StatusOr<v1::SkillVersion> SkillStore::GetVersion(const NamespaceId& id, std::string_view name,
                                                  std::string_view version) const {
  ASSIGN_OR_RETURN(auto found,
                   database_->GetRecord<v1::SkillVersion>(VersionKey(id, name, version)));
  if (!found) return NotFound("there is no {}/{}@{}", id.name, name, version);
  return *std::move(found);
}

StatusOr<std::string> SkillStore::ReadFile(const NamespaceId& id, const v1::FileEntry& file) const {
  ASSIGN_OR_RETURN(auto content, database_->Get(BlobKey(id, file.digest())));
  if (!content) return DataLoss("the store has lost the content of {}", Quote(file.path()));
  return *std::move(content);
}

StatusOr<std::vector<v1::Skill>> SkillStore::List(const NamespaceId& id,
                                                  std::string_view after_namespace,
                                                  std::string_view after_name, size_t limit) const {
  std::vector<v1::Skill> skills;
  const std::string after = SkillKey({id.tenant, std::string(after_namespace)}, after_name);
  RETURN_IF_ERROR(database_->Scan(SkillsPrefix(id), after, [&](auto, auto value) -> StatusOr<bool> {
    ASSIGN_OR_RETURN(skills.emplace_back(), DecodeRecord<v1::Skill>(value));
    return skills.size() < limit;
  }));
  return skills;
}

StatusOr<uint64_t> SkillStore::SequenceOf(const NamespaceId& id) const {
  ASSIGN_OR_RETURN(const NamespaceRecord record, ReadNamespace(*database_, id));
  return record.sequence();
}

StatusOr<v1::Index> SkillStore::ReadIndex(const NamespaceId& id) const {
  v1::Index index;
  index.set_tenant(id.tenant);
  index.set_namespace_(id.name);
  index.set_epoch(kEpoch);
  RETURN_IF_ERROR(database_->ReadSnapshot([&](const DatabaseReader& reader) -> Status {
    ASSIGN_OR_RETURN(const NamespaceRecord record, ReadNamespace(reader, id));
    index.set_sequence(record.sequence());
    return reader.Scan(SkillsPrefix(id), "", [&](auto, auto value) -> StatusOr<bool> {
      ASSIGN_OR_RETURN(const v1::Skill skill, DecodeRecord<v1::Skill>(value));
      *index.add_skills() = ToIndexed(skill);
      return true;
    });
  }));
  return index;
}

v1::IndexedSkill ToIndexed(const v1::Skill& skill) {
  v1::IndexedSkill indexed;
  indexed.set_name(skill.name());
  *indexed.mutable_versions() = skill.versions();
  *indexed.mutable_tags() = skill.tags();
  return indexed;
}

}  // namespace deft::registry
