#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "deft/v1/gate.pb.h"

namespace re2 {
class RE2;
}

namespace deft::registry {

// What the scan looks for in one line.
struct ScanRule {
  enum class Files { kAll, kProse, kRequirements };

  std::string_view name;
  v1::Risk risk;
  std::string_view message;
  Files files;
  std::shared_ptr<const re2::RE2> pattern;
  // May be null. It is tried on the match, and on the few words before it.
  std::shared_ptr<const re2::RE2> unless;
};

inline constexpr std::string_view kSecretRule = "embedded-secret";

// Rules of one name come riskiest first.
const std::vector<ScanRule>& ScanRules();

}  // namespace deft::registry
