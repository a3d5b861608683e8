// A heuristic look at a skill's instructions and scripts. It catches carelessness and crude
// attacks, to point a reviewer at lines. It can be evaded, and is no stand-in for the reviewer or
// the sandbox.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/skill/bundle.h"
#include "deft/v1/gate.pb.h"

namespace deft::registry {

// As Riskiest leaves them, and not yet numbered. It takes time in proportion to the files' size.
std::vector<v1::ScanFinding> Scan(const SkillBundle& bundle);

// The 200 riskiest, in that order. Any others become one more, under `rule`, as risky as the worst.
std::vector<v1::ScanFinding> Riskiest(std::vector<v1::ScanFinding> findings,
                                      const std::string& rule);

}  // namespace deft::registry
