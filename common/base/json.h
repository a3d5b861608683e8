// Reading JSON that others wrote, where any member may be absent or of the wrong type.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <boost/json.hpp>

#include "common/base/status.h"

namespace deft {

namespace json = boost::json;

// INVALID_ARGUMENT: `text` is not JSON, or nests more than 128 levels deep.
StatusOr<json::value> ParseJson(std::string_view text);

// The member `key`, or null if `object` is no object or lacks it.
const json::value& Member(const json::value& object, std::string_view key);

// The string, array or object that `value` holds, or an empty one if it holds anything else.
std::string_view StringOf(const json::value& value);
const json::array& ArrayOf(const json::value& value);
const json::object& ObjectOf(const json::value& value);

// The whole number that `value` holds, or 0 if it holds anything else or a negative one.
uint64_t CountOf(const json::value& value);

// `text` as a JSON string, quotes included.
std::string JsonString(std::string_view text);

}  // namespace deft
