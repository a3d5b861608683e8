#pragma once

#include <string>

#include <google/protobuf/message.h>

namespace deft {

// YAML that LoadConfigFile reads back as `config`.
std::string ToYaml(const google::protobuf::Message& config);

}  // namespace deft
