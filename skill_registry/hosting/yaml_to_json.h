#pragma once

#include "common/base/json.h"
#include "common/base/yaml.h"

namespace deft::registry {

// With the types that YAML 1.2's core schema gives to unquoted values.
//
// FAILED_PRECONDITION: it holds a number that JSON cannot.
StatusOr<json::value> YamlToJson(const YamlNode& node);

}  // namespace deft::registry
