#pragma once

#include <string>

#include "deft/v1/agent.pb.h"

namespace deft::cli {

// Shows a run to a person as it happens: the model's text on standard output, and what it does on
// standard error.
class RunPrinter {
 public:
  void Show(const v1::RunResponse& update);

  // For a run's receipt that has been verified.
  static void ShowReceipt(const v1::Receipt& receipt);

  // Ends a line of text that is in progress.
  void EndText();

 private:
  void ShowReply(const v1::AssistantMessage& reply);

  std::string text_shown_;  // Of the reply in progress.
};

}  // namespace deft::cli
