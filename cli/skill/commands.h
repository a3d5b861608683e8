// The commands of `deft skill` that need no service.
#pragma once

#include <string>
#include <vector>

#include "common/base/status.h"

namespace deft::cli {

struct SkillOptions {
  std::vector<std::string> paths;
  std::string description;
  bool json = false;
};
StatusOr<int> ValidateSkills(const SkillOptions& options);
StatusOr<int> InspectSkills(const SkillOptions& options);
StatusOr<int> NewSkill(const SkillOptions& options);

}  // namespace deft::cli
