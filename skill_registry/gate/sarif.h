#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/base/status.h"
#include "deft/v1/gate.pb.h"

namespace deft::registry {

// The results in a SARIF 2.1.0 log that `scanner` printed about the skill in `folder`. The levels
// error, warning and note are the risks high, medium and low.
//
// INVALID_ARGUMENT: it is no such log, or says that the scan did not finish.
StatusOr<std::vector<v1::ScanFinding>> ReadSarif(std::string_view text, const std::string& scanner,
                                                 std::string_view folder);

}  // namespace deft::registry
