#include "common/base/json.h"

namespace deft {

StatusOr<json::value> ParseJson(std::string_view text) {
  json::parse_options options;
  options.max_depth = 128;
  json::error_code error;
  json::value value = json::parse(text, error, {}, options);
  if (error) return InvalidArgument("not valid JSON ({})", error.message());
  return value;
}

const json::value& Member(const json::value& object, std::string_view key) {
  static const json::value kNull;
  const json::value* member = object.is_object() ? object.get_object().if_contains(key) : nullptr;
  return member != nullptr ? *member : kNull;
}

std::string_view StringOf(const json::value& value) {
  return value.is_string() ? std::string_view(value.get_string()) : std::string_view();
}

const json::array& ArrayOf(const json::value& value) {
  static const json::array kEmpty;
  return value.is_array() ? value.get_array() : kEmpty;
}

const json::object& ObjectOf(const json::value& value) {
  static const json::object kEmpty;
  return value.is_object() ? value.get_object() : kEmpty;
}

uint64_t CountOf(const json::value& value) {
  return value.is_int64() && value.get_int64() > 0 ? value.get_int64() : 0;
}

std::string JsonString(std::string_view text) { return json::serialize(json::string_view(text)); }

}  // namespace deft
