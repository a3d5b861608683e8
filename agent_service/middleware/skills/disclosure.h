// The first level of disclosure: what the model and the caller are told about a catalogue.
#pragma once

#include <cstddef>
#include <string>

#include "agent_service/middleware/skills/catalog.h"

namespace deft::agent {

struct ListingStyle {
  // INVALID_ARGUMENT: `skills_prompt` lacks a slot, or has a brace that is none.
  static StatusOr<ListingStyle> Create(const v1::AgentConfig& config);

  size_t token_budget = 0;
  std::string custom_prompt;
  bool is_hidden = false;
};

// Enough to choose a skill by, and nothing of its body.
struct Listing {
  std::string prompt_section;  // By default, empty if there is nothing to tell.
  v1::SkillsLoaded event;
};

// Lists as many skills as fit in the budget, and reports it if that is not all of them.
Listing ListCatalog(const Catalog& catalog, const ListingStyle& style);

}  // namespace deft::agent
