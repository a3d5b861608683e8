#pragma once

#include <map>
#include <string>
#include <string_view>

#include "deft/v1/agent.pb.h"

namespace deft::cli {

// Shows a run to a person as it happens: the main agent's text on standard output, and what it and
// its subagents do on standard error.
class RunPrinter {
 public:
  void Show(const v1::RunResponse& update);

  // For a receipt, of the event just shown, that has been verified.
  void ShowReceipt(const v1::Receipt& receipt) const;

  // For reading a thread, where nobody has just typed them.
  void ShowUsersToo() { shows_users_ = true; }

  // Ends a line of text that is in progress.
  void EndText();

 private:
  void Note(std::string_view line) const;
  void ShowEvent(const v1::Event& event, const std::string& thread_id);
  void ShowSkills(const v1::SkillsLoaded& loaded);
  void ShowReply(const v1::AssistantMessage& reply);
  void ShowCall(const v1::ToolCall& call) const;
  void ShowResult(const v1::ToolResult& result) const;

  std::string text_shown_;                      // Of the reply in progress.
  std::map<std::string, std::string> margins_;  // By Event.parent_call_id.
  std::string margin_;                          // Of the event being shown.
  std::string catalog_shown_;
  bool shows_users_ = false;
};

}  // namespace deft::cli
