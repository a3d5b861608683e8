#include "agent_service/middleware/skills/revocation.h"

#include <algorithm>
#include <utility>

#include <boost/asio/post.hpp>
#include <boost/asio/this_coro.hpp>
#include <re2/re2.h>

#include "common/base/json.h"
#include "common/base/text.h"

namespace deft::agent {
namespace {

// As "skills/NAME" or "NAME/...", and not as part of another word.
bool Names(const v1::ToolCall& call, const std::string& skill) {
  const json::value arguments = ParseJson(call.arguments()).value_or(nullptr);
  const RE2 folder(
      fmt::format(R"(skills/+{0}($|[^\w.-])|(^|[^\w./-]|\./){0}/)", RE2::QuoteMeta(skill)));
  return StringOf(Member(arguments, "skill")) == skill ||
         RE2::PartialMatch(StringOf(Member(arguments, "command")), folder);
}

}  // namespace

Task<Status> RevocationGuard::Start(std::shared_ptr<const Catalog> catalog, bool resumes) {
  catalog_ = std::move(catalog);
  for (const std::string& name : catalog_->namespaces())
    indexes_[name] = registry_.Known(run_.caller().tenant, name);
  for (const v1::LoadedSkill& held : run_.conversation().HeldSkills()) {
    const std::string& name = held.namespace_();
    if (indexes_.contains(name)) continue;
    const Status asked = (co_await registry_.Index(run_, name)).status();
    indexes_[name] = registry_.Known(run_.caller().tenant, name);
    if (asked.ok()) continue;
    CO_RETURN_IF_ERROR(co_await run_.Warn(Warning(
        "registry:" + name, {"revocations-unknown", 0,
                             "this thread holds the text of its skills, and " + MessageOf(asked),
                             "Start a new thread if one may have been revoked"})));
  }
  const Status held = CheckHeld();
  CO_RETURN_IF_ERROR(co_await RecordRevoked());
  if (resumes) CO_RETURN_IF_ERROR(held);

  const Executor strand = co_await boost::asio::this_coro::executor;
  for (const auto& [name, known] : indexes_) {
    subscriptions_.push_back(registry_.watch().Subscribe(
        run_.caller(), name, known,
        [strand, weak = weak_from_this()](const IndexWatch::IndexPtr& fetched) {
          boost::asio::post(strand, [weak, fetched] {
            const auto guard = weak.lock();
            if (guard == nullptr || guard->subscriptions_.empty()) return;
            IndexWatch::IndexPtr& kept = guard->indexes_[fetched->index.statement().namespace_()];
            if (kept == nullptr || fetched->index.position() > kept->index.position())
              kept = fetched;
            guard->Enforce();
          });
        }));
  }
  Enforce();
  co_return OkStatus();
}

Task<Status> RevocationGuard::Finish() {
  subscriptions_.clear();
  return RecordRevoked();
}

void RevocationGuard::SetCatalog(std::shared_ptr<const Catalog> catalog) {
  catalog_ = std::move(catalog);
  is_catalog_stale_ = false;
  Enforce();
}

void RevocationGuard::Enter(const v1::ToolCall& call) {
  if (call.name() == "execute" || call.name() == "run_skill_script") commands_.insert(&call);
}

const v1::IndexedVersion* RevocationGuard::FindRevoked(const v1::LoadedSkill& skill) const {
  const auto found = indexes_.find(skill.namespace_());
  if (found == indexes_.end() || found->second == nullptr) return nullptr;
  return found->second->index.FindRevoked(skill.name(), skill.version());
}

Status RevocationGuard::Check(const v1::LoadedSkill& skill) const {
  const v1::IndexedVersion* revoked = FindRevoked(skill);
  if (revoked == nullptr) return OkStatus();
  return FailedPrecondition("the skill {}/{}@{} has been revoked: {}", skill.namespace_(),
                            skill.name(), skill.version(), revoked->revocation_reason());
}

Status RevocationGuard::CheckHeld() const {
  for (const v1::LoadedSkill& held : run_.conversation().HeldSkills()) RETURN_IF_ERROR(Check(held));
  return OkStatus();
}

void RevocationGuard::Enforce() {
  Status in_use = CheckHeld();
  for (const auto& [namespace_name, fetched] : indexes_) {
    if (fetched == nullptr) continue;
    for (const std::string& name : fetched->index.revoked_skills()) {
      const CatalogEntry* entry = catalog_->Find(name);
      const Status standing = entry == nullptr ? OkStatus() : Check(entry->description);
      if (standing.ok()) continue;
      is_catalog_stale_ = true;
      const auto names_it = [&](const v1::ToolCall* call) { return Names(*call, name); };
      if (std::ranges::any_of(commands_, names_it)) in_use.Update(standing);
    }
  }
  if (!in_use.ok()) run_.Abort(std::move(in_use));
}

Task<Status> RevocationGuard::RecordRevoked() {
  std::vector<v1::Event> events;
  for (const v1::LoadedSkill& held : run_.conversation().HeldSkills()) {
    const v1::IndexedVersion* revoked = FindRevoked(held);
    if (revoked == nullptr) continue;
    v1::SkillRevoked& event = *events.emplace_back().mutable_skill_revoked();
    *event.mutable_skill() = held;
    event.set_reason(revoked->revocation_reason());
  }
  co_return events.empty() ? OkStatus() : co_await run_.Record(std::move(events));
}

}  // namespace deft::agent
