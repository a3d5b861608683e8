#pragma once

#include <string>

#include <google/protobuf/descriptor.h>
#include <google/protobuf/generated_enum_reflection.h>
#include <google/protobuf/message.h>

#include "common/base/host_file.h"
#include "common/base/status.h"

namespace deft {

// Fills `config`, a message of config.proto, from a YAML file, by the rules at the head of that
// schema. Paths come out absolute.
//
// INVALID_ARGUMENT: the message starts "<file>:<line>: " and names the key.
Status LoadConfigFile(const fs::path& path, google::protobuf::Message& config);

// The same, for a file that has been read.
Status ParseConfig(std::string_view text, const fs::path& path, google::protobuf::Message& config);

// How a file writes an enum's value: "openai" for PROVIDER_OPENAI.
std::string ConfigName(const google::protobuf::EnumValueDescriptor& value);

// "unknown" for a value that only a later Deft has.
template <typename Enum>
  requires google::protobuf::is_proto_enum<Enum>::value
std::string ConfigName(Enum value) {
  const auto* known = google::protobuf::GetEnumDescriptor<Enum>()->FindValueByNumber(value);
  return known != nullptr ? ConfigName(*known) : "unknown";
}

}  // namespace deft
