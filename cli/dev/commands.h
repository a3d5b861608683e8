#pragma once

#include <string>

#include "common/auth/caller.h"
#include "common/base/status.h"

namespace deft::cli {

struct DevOptions {
  std::string config;
  bool free_ports = false;
};
StatusOr<int> Dev(const DevOptions& options);

struct TokenOptions {
  Caller caller;
  bool json = false;
};
StatusOr<int> Token(const TokenOptions& options);

}  // namespace deft::cli
