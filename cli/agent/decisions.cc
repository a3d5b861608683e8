#include "cli/agent/decisions.h"

#include <algorithm>

#include "cli/terminal.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/config/config_file.h"

namespace deft::cli {
namespace {

std::string WordFor(int type) { return ConfigName(static_cast<v1::DecisionType>(type)); }

std::string UsageOf(const v1::PendingCall& call) {
  std::vector<std::string> forms;
  for (const int type : call.allowed_decisions()) {
    forms.push_back(WordFor(type) + (type == v1::DECISION_TYPE_EDIT      ? " [TOOL] JSON"
                                     : type == v1::DECISION_TYPE_REJECT  ? " [WHY]"
                                     : type == v1::DECISION_TYPE_RESPOND ? " TEXT"
                                                                         : ""));
  }
  return Join(forms, " | ");
}

}  // namespace

void ShowPendingCall(const v1::PendingCall& call, int number) {
  PrintNote(fmt::format("? {}. {} {}", number, call.tool(), call.arguments()));
  PrintNote(call.needs().empty()
                ? "  waits for its result"
                : fmt::format(
                      "  needs approval to {}{}", fmt::join(call.needs(), " and "),
                      call.approver_role().empty() ? "" : ", by the role " + call.approver_role()));
  if (!call.description().empty()) PrintNote("  " + call.description());
}

v1::Decision DecisionOn(const v1::PendingCall& call, v1::DecisionType type, std::string_view text) {
  v1::Decision decision;
  decision.set_call_id(call.call_id());
  decision.set_type(type);
  if (type != v1::DECISION_TYPE_EDIT) {
    decision.set_message(std::string(text));
    return decision;
  }
  const size_t brace = std::min(text.find('{'), text.size());
  decision.set_tool(std::string(Trim(text.substr(0, brace))));
  decision.set_arguments(std::string(text.substr(brace)));
  return decision;
}

StatusOr<v1::Decision> AskDecision(const v1::PendingCall& call) {
  while (true) {
    ASSIGN_OR_RETURN(const std::string line,
                     AskLine(fmt::format("{}: {}? ", call.tool(), UsageOf(call))));
    const std::string_view answer = Trim(line);
    const std::string word = ToLower(answer.substr(0, answer.find(' ')));
    const std::string_view text = Trim(answer.substr(std::min(answer.find(' '), answer.size())));
    const std::string meant = word == "y" || word == "yes"  ? "approve"
                              : word == "n" || word == "no" ? "reject"
                                                            : word;
    const auto type = std::ranges::find(call.allowed_decisions(), meant, WordFor);
    if (type == call.allowed_decisions().end() ||
        (*type == v1::DECISION_TYPE_APPROVE && !text.empty()))
      continue;
    v1::Decision decision = DecisionOn(call, static_cast<v1::DecisionType>(*type), text);
    if (*type != v1::DECISION_TYPE_EDIT || ParseJson(decision.arguments()).ok()) return decision;
    PrintNote("The arguments must be a JSON object.");
  }
}

}  // namespace deft::cli
