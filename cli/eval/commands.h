#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/base/status.h"

namespace deft::cli {

struct EvalOptions {
  std::string skill;  // A folder, or a version in the registry.
  std::string agent;
  std::vector<std::string> cases;
  uint32_t trials = 0;
  uint32_t parallel = 0;
  bool skip_baseline = false;
  std::string junit;
  bool json = false;
};
StatusOr<int> Eval(const EvalOptions& options);

}  // namespace deft::cli
