#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "agent_service/loop/tool.h"
#include "agent_service/tools/parameters.h"

namespace deft::agent {

// A tool whose arguments are checked against a table of parameters before it sees them.
class BuiltinTool : public Tool {
 public:
  BuiltinTool(std::string_view name, std::string_view description,
              std::vector<Parameter> parameters)
      : parameters_(std::move(parameters)), spec_(MakeToolSpec(name, description, parameters_)) {}

  const ToolSpec& spec() const final { return spec_; }

  Task<StatusOr<ToolOutput>> Call(Run& run, const v1::ToolCall& call) const final {
    CO_ASSIGN_OR_RETURN(const Arguments arguments, Arguments::Parse(call.arguments(), parameters_));
    co_return co_await Use(run, call, arguments);
  }

 private:
  virtual Task<StatusOr<ToolOutput>> Use(Run& run, const v1::ToolCall& call,
                                         const Arguments& arguments) const = 0;

  const std::vector<Parameter> parameters_;
  const ToolSpec spec_;
};

}  // namespace deft::agent
