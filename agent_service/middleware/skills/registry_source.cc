#include "agent_service/middleware/skills/registry_source.h"

#include <utility>
#include <vector>

namespace deft::agent {
namespace {

constexpr size_t kFetchesAtOnce = 8;

using SnapshotPtr = std::shared_ptr<const SourceSnapshot>;

SnapshotPtr Skipped(v1::Diagnostic why) {
  return std::make_shared<const SourceSnapshot>(SourceSnapshot{.diagnostics = {std::move(why)}});
}

class RegistrySource final : public SkillSource {
 public:
  RegistrySource(SkillReference reference, RegistryView& registry)
      : reference_(std::move(reference)), registry_(registry) {}

  Task<StatusOr<SnapshotPtr>> Load(Run& run) const override {
    CO_ASSIGN_OR_RETURN(const auto current,
                        co_await registry_.Index(run, reference_.namespace_name));
    const IndexPosition position = current.index->position();
    const std::string key =
        fmt::format("{}\n{}\n{}", run.caller().tenant, position.epoch, position.sequence);
    SnapshotPtr snapshot = snapshots_.Find(key).value_or(nullptr);
    if (snapshot == nullptr) {
      bool all_verified = true;
      CO_ASSIGN_OR_RETURN(snapshot, co_await LoadAll(run, *current.index, all_verified));
      // What did not verify may have been damaged on its way, so the next run asks again.
      if (all_verified) snapshots_.Put(key, snapshot);
    }
    if (current.outage.ok()) co_return snapshot;

    auto stale = std::make_shared<SourceSnapshot>(*snapshot);
    stale->known_identity = snapshot->Identity() + " stale";
    stale->diagnostics.push_back(
        Warning(Label(reference_.name),
                {"registry-unreachable", 0,
                 "the registry cannot be reached, so its last verified index is in use",
                 "Restore it before that index expires"}));
    co_return stale;
  }

 private:
  std::string Label(std::string_view name) const {
    return "registry:" + JoinPath(reference_.namespace_name, name);
  }

  Task<StatusOr<SnapshotPtr>> LoadAll(Run& run, const VerifiedIndex& index,
                                      bool& all_verified) const {
    std::vector<const v1::IndexedSkill*> wanted;
    for (const v1::IndexedSkill& skill : index.statement().skills()) {
      if (reference_.name.empty() || skill.name() == reference_.name) wanted.push_back(&skill);
    }
    if (wanted.empty()) {
      co_return Skipped(
          Warning(Label(reference_.name), {"empty-source", 0, "nothing has been published there",
                                           "Publish a skill, or correct the source"}));
    }

    std::vector<SnapshotPtr> parts(wanted.size());
    size_t next = 0;
    Status status;
    const auto fetch_some = [&]() -> Task<> {
      while (next < wanted.size() && status.ok()) {
        const size_t i = next++;
        status.Update(MoveInto(parts[i], co_await LoadOne(run, index, *wanted[i], all_verified)));
      }
    };
    std::vector<Task<>> fetchers(kFetchesAtOnce);
    for (Task<>& fetcher : fetchers) fetcher = fetch_some();
    co_await WhenAll(std::move(fetchers));
    CO_RETURN_IF_ERROR(status);

    auto whole = std::make_shared<SourceSnapshot>();
    for (const SnapshotPtr& part : parts) {
      whole->skills.insert(whole->skills.end(), part->skills.begin(), part->skills.end());
      whole->diagnostics.insert(whole->diagnostics.end(), part->diagnostics.begin(),
                                part->diagnostics.end());
    }
    whole->known_identity = whole->Identity();
    co_return whole;
  }

  Task<StatusOr<SnapshotPtr>> LoadOne(Run& run, const VerifiedIndex& index,
                                      const v1::IndexedSkill& skill, bool& all_verified) const {
    const StatusOr<v1::IndexedVersion> version = reference_.selector.Select(skill);
    if (!version.ok()) {
      co_return Skipped(
          Error(Label(skill.name()), {"no-version", 0, MessageOf(version.status()),
                                      "Publish a version that matches, or correct the source"}));
    }
    StatusOr<SnapshotPtr> fetched = co_await registry_.Fetch(run, index, skill.name(), *version);
    const Status& status = fetched.status();
    if (!absl::IsPermissionDenied(status) && !absl::IsDataLoss(status) &&
        !absl::IsNotFound(status)) {
      co_return fetched;
    }
    all_verified = false;
    co_return Skipped(
        Error(Label(skill.name()),
              {"not-verified", 0, MessageOf(status),
               "Check the registry's store, and the keys in trust.registry_key_files"}));
  }

  const SkillReference reference_;
  RegistryView& registry_;
  mutable LruCache<SnapshotPtr> snapshots_{1'024};
};

}  // namespace

std::unique_ptr<const SkillSource> MakeRegistrySource(SkillReference reference,
                                                      RegistryView& registry) {
  return std::make_unique<const RegistrySource>(std::move(reference), registry);
}

}  // namespace deft::agent
