// One namespace in the store. Names and versions must hold no NUL.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/auth/caller.h"
#include "common/skill/bundle.h"
#include "common/skill/version_name.h"
#include "deft/storage/v1/records.pb.h"
#include "deft/v1/registry.pb.h"
#include "skill_registry/store/keys.h"

namespace deft::registry {

using NamespaceRecord = storage::v1::NamespaceRecord;

v1::IndexedSkill ToIndexed(const v1::Skill& skill);

// What "latest" stands for. Absent if every version that would do is revoked.
std::optional<v1::IndexedVersion> LatestOf(const v1::Skill& skill);

StatusOr<uint64_t> ReadEpoch(const DatabaseReader& reader);

// Of one tenant, or with an empty name of all, in order.
StatusOr<std::vector<NamespaceId>> ListNamespaces(const DatabaseReader& reader,
                                                  std::string_view tenant = "");

class NamespaceReader {
 public:
  // Returns whether to go on.
  template <typename Record>
  using Visitor = std::function<StatusOr<bool>(Record)>;

  // One that was never written to is empty. `reader` must outlive this.
  static StatusOr<NamespaceReader> Open(const DatabaseReader& reader, NamespaceId id);

  const NamespaceId& id() const { return id_; }
  const NamespaceRecord& record() const { return record_; }

  // NOT_FOUND: there is no such thing. A skill exists once a version of it is released.
  StatusOr<v1::Skill> GetSkill(std::string_view name) const;
  StatusOr<v1::SkillVersion> GetVersion(std::string_view name, std::string_view version) const;
  StatusOr<std::string> GetSbom(const v1::SkillVersion& version) const;

  // With no versions, if none has been released.
  StatusOr<v1::Skill> SkillOrEmpty(std::string_view name) const;

  StatusOr<uint64_t> Epoch() const { return ReadEpoch(*reader_); }

  // DATA_LOSS: the file, which a version lists, is not there.
  StatusOr<std::string> ReadFile(const v1::FileEntry& file) const;

  // For a reader who will not check it. DATA_LOSS too if it does not match its digest.
  StatusOr<std::string> ReadChecked(const v1::FileEntry& file) const;

  // Each goes in order, from just after what its first argument names.
  Status ForEachSkill(std::string_view after_name, const Visitor<v1::Skill>& visit) const;
  Status ForEachPending(std::string_view after_name, std::string_view after_version,
                        const Visitor<v1::SkillVersion>& visit) const;
  Status ForEachAuditEntry(uint64_t after, const Visitor<std::string_view>& visit) const;

  Status ForEachVersion(const Visitor<v1::SkillVersion>& visit) const;
  StatusOr<std::vector<v1::SkillVersion>> PendingOf(std::string_view name) const;

 protected:
  NamespaceReader(const DatabaseReader& reader, NamespaceId id)
      : reader_(&reader), id_(std::move(id)) {}

  Status ScanPending(const std::string& prefix, const std::string& after,
                     const Visitor<v1::SkillVersion>& visit) const;

  const DatabaseReader* reader_;
  NamespaceId id_;
  NamespaceRecord record_;
};

// Within a transaction that has shut out the namespace's other writers.
class NamespaceWriter : public NamespaceReader {
 public:
  // What `actor` does goes in the audit log under their name.
  static StatusOr<NamespaceWriter> Lock(Transaction& transaction, NamespaceId id, Caller actor);

  const Caller& actor() const { return actor_; }
  NamespaceRecord& mutable_record() { return record_; }

  // A file that the tenant already has is not stored again, unless it is damaged.
  Status PutFiles(const SkillBundle& bundle);
  Status PutVersion(const v1::SkillVersion& version);
  Status PutSbom(const v1::SkillVersion& version, std::string_view sbom);
  Status PutSkill(const v1::Skill& skill);

  // PutSkill does this by itself.
  void ChangeIndex();
  bool has_changed_index() const { return has_changed_index_; }

  // Every change must be logged, since it is this that saves the record. `about` may be null.
  Status Log(std::string_view action, const v1::SkillVersion* about, std::string_view detail);

 private:
  NamespaceWriter(NamespaceReader reader, Transaction& transaction, Caller actor)
      : NamespaceReader(std::move(reader)), transaction_(&transaction), actor_(std::move(actor)) {}

  Transaction* transaction_;
  Caller actor_;
  bool has_changed_index_ = false;
};

}  // namespace deft::registry
