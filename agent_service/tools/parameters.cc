#include "agent_service/tools/parameters.h"

#include <algorithm>
#include <utility>

#include "common/base/text.h"

namespace deft::agent {
namespace {

std::string_view TypeName(Parameter::Type type) {
  if (type == Parameter::Type::kString) return "string";
  if (type == Parameter::Type::kArray) return "array";
  return type == Parameter::Type::kInteger ? "integer" : "boolean";
}

// `value` as the parameter's type, or null if it is not one.
json::value Convert(const json::value& value, const Parameter& parameter) {
  if (parameter.type == Parameter::Type::kString) {
    const bool allowed =
        parameter.choices.empty() || std::ranges::count(parameter.choices, StringOf(value)) > 0;
    return value.is_string() && allowed ? value : nullptr;
  }
  if (parameter.type == Parameter::Type::kArray) {
    const json::value list =
        value.is_string() ? ParseJson(StringOf(value)).value_or(nullptr) : value;
    return list.is_array() ? list : nullptr;
  }
  const json::value plain =
      value.is_string() ? ParseJson(ToLower(StringOf(value))).value_or(nullptr) : value;
  if (parameter.type == Parameter::Type::kBoolean) return plain.is_bool() ? plain : nullptr;
  json::error_code inexact;
  const auto number = plain.to_number<int64_t>(inexact);
  return inexact ? json::value() : json::value(number);
}

}  // namespace

ToolSpec MakeToolSpec(std::string_view name, std::string_view description,
                      const std::vector<Parameter>& parameters) {
  json::object properties;
  json::array required;
  for (const Parameter& parameter : parameters) {
    json::object property = {{"type", TypeName(parameter.type)}};
    if (!parameter.description.empty()) property["description"] = parameter.description;
    if (!parameter.choices.empty()) {
      property["enum"] = json::array(parameter.choices.begin(), parameter.choices.end());
    }
    if (!parameter.items.empty()) property["items"] = ParseJson(parameter.items).value();
    properties[parameter.name] = std::move(property);
    if (parameter.required) required.emplace_back(parameter.name);
  }
  const json::object schema = {
      {"type", "object"}, {"properties", properties}, {"required", required}};
  return {std::string(name), std::string(description), json::serialize(schema)};
}

StatusOr<json::value> ParseArgumentObject(std::string_view text) {
  StatusOr<json::value> given = ParseJson(Trim(text).empty() ? "{}" : text);
  if (given.ok() && given->is_object()) return given;
  return InvalidArgument("the arguments are {}: {}",
                         given.ok() ? "not a JSON object" : MessageOf(given.status()), Quote(text));
}

StatusOr<Arguments> Arguments::Parse(std::string_view text,
                                     const std::vector<Parameter>& parameters) {
  ASSIGN_OR_RETURN(const json::value given, ParseArgumentObject(text));
  std::vector<std::string_view> names(parameters.size());
  std::ranges::transform(parameters, names.begin(), &Parameter::name);
  for (const auto& member : given.get_object()) {
    if (std::ranges::count(names, std::string_view(member.key())) == 0) {
      return InvalidArgument("there is no parameter {}; the parameters are {}", Quote(member.key()),
                             fmt::join(names, ", "));
    }
  }

  Arguments arguments;
  for (const Parameter& parameter : parameters) {
    const json::value& value = Member(given, parameter.name);
    if (value.is_null()) {
      if (parameter.required) return InvalidArgument("{} is required", parameter.name);
      continue;
    }
    json::value converted = Convert(value, parameter);
    if (converted.is_null()) {
      return InvalidArgument("{} must be {}, not {}", parameter.name,
                             parameter.choices.empty()
                                 ? fmt::format("of type {}", TypeName(parameter.type))
                                 : fmt::format("one of {}", fmt::join(parameter.choices, ", ")),
                             Abbreviate(json::serialize(value), 200));
    }
    arguments.values_.get_object()[parameter.name] = std::move(converted);
  }
  return arguments;
}

std::string_view Arguments::Text(std::string_view name, std::string_view fallback) const {
  const std::string_view text = StringOf(Member(values_, name));
  return text.empty() ? fallback : text;
}

std::optional<int64_t> Arguments::Integer(std::string_view name) const {
  const json::value& value = Member(values_, name);
  return value.is_int64() ? std::optional(value.get_int64()) : std::nullopt;
}

}  // namespace deft::agent
