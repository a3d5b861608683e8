#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "agent_service/skills/catalog.h"
#include "agent_service/skills/sources/registry_view.h"

namespace deft::agent {

// Keeps one agent's run from using a skill that has been revoked. It stops the run if the skill's
// text is in its conversation, or a command in progress names the skill. Used only on the run's
// strand.
class RevocationGuard : public std::enable_shared_from_this<RevocationGuard> {
 public:
  RevocationGuard(Run& run, RegistryView& registry) : run_(run), registry_(registry) {}

  // Starts watching. Text that was revoked since the last run leaves the conversation, and only a
  // run that `resumes` fails for it.
  Task<Status> Start(std::shared_ptr<const Catalog> catalog, bool resumes);

  // Stops watching, and takes whatever has been revoked out of the conversation.
  Task<Status> Finish();

  // Whether the catalogue has a skill that has been revoked since it was set.
  bool is_catalog_stale() const { return is_catalog_stale_; }
  void SetCatalog(std::shared_ptr<const Catalog> catalog);

  // FAILED_PRECONDITION: it has been revoked.
  Status Check(const v1::LoadedSkill& skill) const;

  // Stops the run if it should be.
  void Enforce();

  // For as long as a tool call is in progress.
  void Enter(const v1::ToolCall& call);
  void Leave(const v1::ToolCall& call) { commands_.erase(&call); }

 private:
  const v1::IndexedVersion* FindRevoked(const v1::LoadedSkill& skill) const;
  Status CheckHeld() const;
  Task<Status> RecordRevoked();

  Run& run_;
  RegistryView& registry_;
  std::shared_ptr<const Catalog> catalog_;
  std::map<std::string, IndexWatch::IndexPtr> indexes_;  // By namespace.
  std::vector<IndexWatch::Subscription> subscriptions_;
  std::set<const v1::ToolCall*> commands_;
  bool is_catalog_stale_ = false;
};

}  // namespace deft::agent
