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
  enum class Type { kString, kInteger, kBoolean };

  std::string_view name;
  Type type = Type::kString;
  bool required = false;
  // Every word here is sent with every request, so only what the name does not say.
  std::string_view description;
  std::vector<std::string_view> choices;
};

ToolSpec MakeToolSpec(std::string_view name, std::string_view description,
                      const std::vector<Parameter>& parameters);

// Arguments that fit their parameters. An optional one that was left out, or null, is absent.
class Arguments {
 public:
  // Numbers and booleans that were written as strings are accepted.
  //
  // INVALID_ARGUMENT: the message tells the model what to change.
  static StatusOr<Arguments> Parse(std::string_view text, const std::vector<Parameter>& parameters);

  // An absent or empty string is `fallback`.
  std::string_view Text(std::string_view name, std::string_view fallback = "") const;
  std::optional<int64_t> Integer(std::string_view name) const;
  bool Flag(std::string_view name) const { return Member(values_, name) == true; }

 private:
  json::value values_ = json::object();
};

}  // namespace deft::agent
