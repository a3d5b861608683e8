// Conversions to and from protobuf's JSON form and its time types.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include <absl/time/time.h>
#include <google/protobuf/duration.pb.h>
#include <google/protobuf/message.h>
#include <google/protobuf/timestamp.pb.h>

#include "common/base/status.h"

namespace deft {

// As std::erase_if, for a repeated field.
template <typename Field, typename Predicate>
void EraseIf(Field& field, Predicate is_doomed) {
  field.erase(std::remove_if(field.begin(), field.end(), is_doomed), field.end());
}

enum class JsonStyle {
  kCanonical,  // proto3 JSON: camelCase keys, and no fields that hold their default.
  kListing,    // The .proto file's own keys, and every scalar and list field.
  kIndented,   // The .proto file's own keys, on many lines: for a file that people read.
};

std::string ToJson(const google::protobuf::Message& message,
                   JsonStyle style = JsonStyle::kCanonical);

// Unknown fields are passed over, so that a newer writer's JSON still reads.
Status FromJson(std::string_view text, google::protobuf::Message& message);

google::protobuf::Timestamp ToProto(absl::Time time);
google::protobuf::Duration ToProto(absl::Duration duration);
absl::Time FromProto(const google::protobuf::Timestamp& time);
absl::Duration FromProto(const google::protobuf::Duration& duration);

// `duration`, or `fallback` if it is zero, as an unset field is.
absl::Duration DurationOr(const google::protobuf::Duration& duration, absl::Duration fallback);

}  // namespace deft
