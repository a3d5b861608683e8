#include "common/base/proto.h"

#include <google/protobuf/util/json_util.h>
#include <google/protobuf/util/time_util.h>

namespace deft {

using google::protobuf::util::TimeUtil;

std::string ToJson(const google::protobuf::Message& message, JsonStyle style) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = style != JsonStyle::kCanonical;
  options.add_whitespace = style == JsonStyle::kIndented;
  options.always_print_primitive_fields = style == JsonStyle::kListing;
  std::string text;
  CHECK(google::protobuf::util::MessageToJsonString(message, &text, options).ok());
  return text;
}

Status FromJson(std::string_view text, google::protobuf::Message& message) {
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  const auto status =
      google::protobuf::util::JsonStringToMessage({text.data(), text.size()}, &message, options);
  if (status.ok()) return OkStatus();
  return InvalidArgument("not a {}: {}", message.GetTypeName(), status.message().as_string());
}

google::protobuf::Timestamp ToProto(absl::Time time) {
  return TimeUtil::MicrosecondsToTimestamp(absl::ToUnixMicros(time));
}

google::protobuf::Duration ToProto(absl::Duration duration) {
  // TimeUtil throws past this.
  constexpr absl::Duration kLongest = absl::Seconds(TimeUtil::kDurationMaxSeconds);
  return TimeUtil::MicrosecondsToDuration(
      absl::ToInt64Microseconds(std::clamp(duration, -kLongest, kLongest)));
}

absl::Time FromProto(const google::protobuf::Timestamp& time) {
  return absl::FromUnixSeconds(time.seconds()) + absl::Nanoseconds(time.nanos());
}

absl::Duration FromProto(const google::protobuf::Duration& duration) {
  return absl::Seconds(duration.seconds()) + absl::Nanoseconds(duration.nanos());
}

absl::Duration DurationOr(const google::protobuf::Duration& duration, absl::Duration fallback) {
  const absl::Duration value = FromProto(duration);
  return value == absl::ZeroDuration() ? fallback : value;
}

}  // namespace deft
