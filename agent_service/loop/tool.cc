#include "agent_service/loop/tool.h"

#include <utility>

#include <re2/re2.h>

namespace deft::agent {

bool IsPlainName(std::string_view name) {
  static const RE2 kName("[A-Za-z0-9_-]{1,64}");
  return RE2::FullMatch(name, kName);
}

std::string PlainNameFor(std::string_view id) {
  return IsPlainName(id) ? std::string(id)
                         : fmt::format("id_{}", Digest::Of(id).hex().substr(0, 24));
}

ToolOutput TextOutput(std::string text, std::vector<FileWrite> writes) {
  ToolOutput output{.writes = std::move(writes)};
  output.result.set_content(std::move(text));
  return output;
}

const Tool* FindTool(const Tools& tools, std::string_view name) {
  for (const auto& tool : tools) {
    if (tool->spec().name == name) return tool.get();
  }
  return nullptr;
}

}  // namespace deft::agent
