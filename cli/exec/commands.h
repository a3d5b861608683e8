#pragma once

#include <string>
#include <vector>

#include "common/base/status.h"

namespace deft::cli {

struct ExecOptions {
  std::vector<std::string> argv;
  std::vector<std::string> skills;
  double timeout_seconds = 0;
  bool is_script = false;
  std::string runtime;
  std::vector<std::string> limits;
  std::string receipt;
  bool json = false;
};
StatusOr<int> Exec(const ExecOptions& options);

}  // namespace deft::cli
