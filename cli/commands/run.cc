#include <pthread.h>

#include <csignal>
#include <cstdlib>
#include <functional>
#include <thread>
#include <utility>

#include <absl/cleanup/cleanup.h>

#include "cli/commands/agent_client.h"
#include "cli/commands/commands.h"
#include "cli/commands/run_printer.h"
#include "cli/terminal.h"
#include "common/attest/receipt.h"
#include "common/base/limits.h"
#include "common/base/process.h"
#include "common/base/text.h"

namespace deft::cli {
namespace {

// SIGUSR1 is how the main thread ends the one that waits for the others.
sigset_t Interrupts() { return SignalSet({SIGINT, SIGTERM, SIGUSR1}); }

// A run outlives its client, so an interrupt has to ask for it to be cancelled. A second one, or
// one that finds no run yet, just leaves.
void CancelOnInterrupt(const AgentClient& agent, const std::string& thread) {
  if (AwaitSignal(Interrupts()) == SIGUSR1) return;
  v1::CancelRunRequest request;
  request.set_thread_id(thread);
  const auto response = agent.Call(&AgentClient::Stub::CancelRun, request);
  if (response.ok() && response->cancelled() && AwaitSignal(Interrupts()) == SIGUSR1) return;
  std::_Exit(Report(Cancelled("interrupted")));
}

StatusOr<std::string> ReadPrompt(const std::string& prompt) {
  if (prompt != "-") return prompt;
  ASSIGN_OR_RETURN(std::string text, ReadHostFile("/dev/stdin", kMiB));
  if (FindInvalidUtf8(text)) return InvalidArgument("the prompt is not UTF-8 text");
  return text;
}

Status UploadFiles(const AgentClient& agent, const std::string& thread,
                   const std::vector<std::string>& files) {
  for (const std::string& file : files) {
    const size_t colon = file.rfind(':');
    const std::string path = colon == std::string::npos ? "" : file.substr(colon + 1);
    RETURN_IF_ERROR(Annotate(UploadFile(agent, thread, file.substr(0, colon), path).status(),
                             "--file " + file));
  }
  return OkStatus();
}

// The agent has verified each receipt already. This does not take its word for it.
StatusOr<v1::Receipt> CheckReceipt(const v1::Event& event, const KeySet& trusted) {
  ASSIGN_OR_RETURN(v1::Receipt receipt, VerifyReceipt(event.tool_result().receipt(), trusted));
  if (receipt.run_id() != event.run_id() || receipt.call_id() != event.tool_result().call_id()) {
    return PermissionDenied("the receipt is refused: it is another call's");
  }
  return receipt;
}

}  // namespace

StatusOr<int> Run(const RunOptions& options) {
  v1::RunRequest request;
  ASSIGN_OR_RETURN(*request.mutable_message(), ReadPrompt(options.prompt));
  request.set_agent(options.agent);
  request.set_thread_id(options.thread.empty() ? RandomId("thread-") : options.thread);

  BlockSignals(Interrupts());  // Before gRPC starts its threads.
  ASSIGN_OR_RETURN(const AgentClient agent, ConnectToAgent());
  ASSIGN_OR_RETURN(const KeySet trusted, LoadKeySet(agent.config().trust().sandbox_key_files()));
  std::jthread canceller(CancelOnInterrupt, std::cref(agent), request.thread_id());
  const absl::Cleanup end_canceller = [&] { pthread_kill(canceller.native_handle(), SIGUSR1); };
  RETURN_IF_ERROR(UploadFiles(agent, request.thread_id(), options.files));

  const auto context = agent.NewContext();
  const auto stream = agent.stub().Run(context.get(), request);
  RunPrinter printer;
  Status receipts;
  for (v1::RunResponse update; stream->Read(&update);) {
    if (options.json) {
      PrintJson(update);
    } else {
      printer.Show(update);
    }
    if (!update.event().tool_result().has_receipt()) continue;
    const StatusOr<v1::Receipt> receipt = CheckReceipt(update.event(), trusted);
    receipts.Update(receipt.status());
    if (receipt.ok() && !options.json) RunPrinter::ShowReceipt(*receipt);
  }
  printer.EndText();
  RETURN_IF_ERROR(agent.Check(stream->Finish()));
  RETURN_IF_ERROR(receipts);
  return kSuccess;
}

}  // namespace deft::cli
