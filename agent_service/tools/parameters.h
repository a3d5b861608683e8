// A built-in tool's parameters: one table gives both the schema and the check.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent_service/loop/tool.h"
#include "common/base/json.h"
#include "common/base/status.h"

namespace deft::agent {

struct Parameter {
  enum class Type { kString, kInteger, kBoolean, kArray };

  std::string_view name;
  Type type = Type::kString;
  bool required = false;
  // Every word here is sent with every request, so only what the name does not say.
  std::string_view description;
  std::vector<std::string_view> choices;
  // For an array, the JSON Schema of an item. The tool checks its items itself.
  std::string_view items;
};

ToolSpec MakeToolSpec(std::string_view name, std::string_view description,
                      const std::vector<Parameter>& parameters);

// INVALID_ARGUMENT: `text` is neither a JSON object nor blank, which stands for an empty one.
StatusOr<json::value> ParseArgumentObject(std::string_view text);

// Arguments that fit their parameters. An optional one that was left out, or null, is absent.
class Arguments {
 public:
  // Numbers, booleans and arrays that were written as strings are accepted.
  //
  // INVALID_ARGUMENT: the message tells the model what to change.
  static StatusOr<Arguments> Parse(std::string_view text, const std::vector<Parameter>& parameters);

  // An absent or empty string is `fallback`.
  std::string_view Text(std::string_view name, std::string_view fallback = "") const;
  std::optional<int64_t> Integer(std::string_view name) const;
  bool Flag(std::string_view name) const { return Member(values_, name) == true; }
  const json::array& Array(std::string_view name) const { return ArrayOf(Member(values_, name)); }

 private:
  json::value values_ = json::object();
};

}  // namespace deft::agent
