// From the bytes of a SKILL.md to the YAML map between its fences.
#pragma once

#include <optional>
#include <string_view>

#include "common/base/limits.h"
#include "common/base/yaml.h"
#include "common/skill/findings.h"

namespace deft {

inline constexpr size_t kMaxInstructionsBytes = 10 * kMiB;
inline constexpr size_t kMaxFrontmatterBytes = 64 * kKiB;

// The map, with the file's own line numbers. If there is none, `findings` has an error saying why.
std::optional<YamlNode> ParseFrontmatter(std::string_view bytes, Findings& findings);

// What follows the frontmatter of a file that has one.
std::string_view BodyOf(std::string_view bytes);

}  // namespace deft
