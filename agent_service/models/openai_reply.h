#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "agent_service/models/event_stream.h"
#include "common/base/json.h"
#include "common/base/status.h"
#include "deft/v1/events.pb.h"

namespace deft::agent {

// The readable part of an error that an OpenAI-compatible server sent, as JSON or otherwise.
std::string DescribeOpenAiError(std::string_view body);

// Builds one reply from a Chat Completions stream, as any of the gateways sends it.
class OpenAiReplyDecoder {
 public:
  explicit OpenAiReplyDecoder(std::function<void(std::string_view)> on_text)
      : on_text_(std::move(on_text)) {}

  // Returns whether the stream has said that it is done.
  //
  // UNAVAILABLE: it reports an error that may pass, or is garbled.
  // FAILED_PRECONDITION: it reports an error that will not.
  // RESOURCE_EXHAUSTED: the reply is over 3 MiB.
  StatusOr<bool> Add(std::string_view bytes);

  // Whether any of the bytes were part of an event stream.
  bool saw_event() const { return saw_event_; }

  // UNAVAILABLE: no finish reason came, so the reply may be cut short and none of it must be used.
  StatusOr<v1::AssistantMessage> Finish() &&;

 private:
  struct Fragment {
    std::optional<int64_t> index;
    std::string_view id;
    std::string_view name;
    std::string arguments;
  };
  struct PartialCall {
    std::optional<int64_t> index;
    v1::ToolCall call;
  };

  Status AddChunk(const json::value& chunk);
  void AddDelta(const json::value& delta);
  void AddReasoningDetail(const json::value& detail);
  void AddCallFragment(const json::value& sent);
  v1::ToolCall& CallFor(const Fragment& fragment);
  void Append(std::string& to, std::string_view more);

  std::function<void(std::string_view)> on_text_;
  EventStreamParser events_;
  v1::AssistantMessage message_;
  std::vector<PartialCall> calls_;
  json::object provider_fields_;
  std::string finish_reason_;
  size_t bytes_kept_ = 0;
  bool saw_event_ = false;
  bool done_ = false;
};

}  // namespace deft::agent
