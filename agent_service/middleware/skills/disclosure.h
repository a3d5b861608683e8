// What the model and the caller are told about a catalogue.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "agent_service/middleware/skills/catalog.h"
#include "agent_service/tools/read_file.h"

namespace deft::agent {

// The first level: enough to choose a skill by, and nothing of its body.
struct Listing {
  std::string prompt_section;  // Empty if there are no skills and no warnings.
  v1::SkillsLoaded event;
};

// Lists as many skills as fit in `token_budget`, and reports it if that is not all of them.
Listing ListCatalog(const Catalog& catalog, size_t token_budget);

// The second level: a skill's instructions, with its folder in place of `{baseDir}` and its like.
// They come whole, whatever `range` asks for, unless they are too long for one result.
StatusOr<std::string> ShowInstructions(const Skill& skill, std::string_view text, TextRange range);

}  // namespace deft::agent
