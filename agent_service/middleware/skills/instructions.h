// The second level of disclosure: a skill's instructions, with its folder and the names of its
// other files. In a read-only skill, that folder takes the place of `{baseDir}` and its like.
#pragma once

#include <string>
#include <string_view>

#include "agent_service/skills/resolution.h"
#include "agent_service/tools/read_file.h"

namespace deft::agent {

// For `read_file`. They come whole, whatever `range` asks for, unless they are too long for one
// result.
StatusOr<std::string> ShowInstructions(const Skill& skill, std::string_view text, TextRange range);

// For a pin: a message with all but the frontmatter.
//
// INVALID_ARGUMENT: they are too long for that.
StatusOr<std::string> PinnedInstructions(const CatalogEntry& entry, std::string_view text);

// Whether its instructions are in the run's conversation. Those of another version do not count.
bool IsActive(const Run& run, const CatalogEntry& entry);

// Its SKILL.md, as it was loaded.
Task<StatusOr<std::string>> ReadInstructions(Run& run, const Skill& skill);

}  // namespace deft::agent
