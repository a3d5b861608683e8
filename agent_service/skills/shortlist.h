// Which skills a run's prompt lists, when it has no room for all.
#pragma once

#include "agent_service/loop/run.h"
#include "agent_service/skills/catalog.h"

namespace deft::agent {

// For a run that is starting: more candidates than will fit, those to list first coming first.
//
// Changing the list costs the thread its provider's cache. So it stays as the last run had it, if
// that has the best few matches for the new message.
Task<StatusOr<std::vector<const CatalogEntry*>>> ChooseShortlist(Run& run, const Catalog& catalog);

// Those that the conversation's last SkillsLoaded event lists, and `catalog` still shows.
std::vector<const CatalogEntry*> LastShortlist(const Run& run, const Catalog& catalog);

}  // namespace deft::agent
