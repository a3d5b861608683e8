#include "agent_service/models/reply_decoder.h"

#include <utility>
#include <vector>

#include <re2/re2.h>

#include "common/base/limits.h"
#include "common/base/text.h"
#include "common/crypto/digest.h"

namespace deft::agent {
namespace {

// So that its event fits in the 4 MiB that gRPC clients accept by default.
constexpr size_t kMaxReplyBytes = 3 * kMiB;
constexpr size_t kMaxCallIdBytes = 256;

// No provider has a status of its own for it. These are the words of OpenAI, Anthropic, Gemini,
// vLLM and llama.cpp, and of the gateways that pass theirs on.
bool SaysTooLong(std::string_view body) {
  static const RE2 kTooLong(
      "(?i)context_length_exceeded|maximum context length|prompt is too long|input is too long|"
      "exceeds? the (available |maximum )?(context|number of tokens)|context ?(window|limit) "
      "?exceeded|"
      "exceed context limit|request_too_large");
  return RE2::PartialMatch(body, kTooLong);
}

}  // namespace

Status ProviderError(int64_t http_status, std::string_view body) {
  const json::value parsed = ParseJson(body).value_or(nullptr);
  // Gemini wraps the error in a list, and Ollama's is a plain string.
  const json::value& holder = ArrayOf(parsed).empty() ? parsed : ArrayOf(parsed).front();
  const json::value& error = Member(holder, "error");
  const json::value& message =
      error.is_string() ? error : Member(error.is_null() ? holder : error, "message");
  const bool may_pass =
      http_status == 408 || http_status == 409 || http_status == 429 || http_status >= 500;
  return {http_status == 413 || (http_status != 429 && SaysTooLong(body)) ? StatusCode::kOutOfRange
          : may_pass ? StatusCode::kUnavailable
                     : StatusCode::kFailedPrecondition,
          EscapeControls(Abbreviate(Trim(message.is_string() ? StringOf(message) : body), 500))};
}

Status ReplyDecoder::StreamError(int64_t http_status, const json::value& holder) {
  return Annotate(ProviderError(http_status, json::serialize(holder)),
                  "its stream reported an error");
}

StatusOr<bool> ReplyDecoder::Add(std::string_view bytes) {
  ASSIGN_OR_RETURN(const std::vector<std::string> events, events_.Add(bytes));
  for (const std::string& data : events) {
    saw_event_ = true;
    done_ = done_ || Trim(data) == "[DONE]";
    if (done_ || Trim(data).empty()) continue;
    const StatusOr<json::value> event = ParseJson(data);
    if (!event.ok())
      return Unavailable("its stream has a chunk that is {}", MessageOf(event.status()));
    ASSIGN_OR_RETURN(done_, AddEvent(*event));
    if (bytes_kept_ > kMaxReplyBytes)
      return ResourceExhausted("its reply is over the limit of 3 MiB");
  }
  return done_;
}

StatusOr<v1::AssistantMessage> ReplyDecoder::Finish() {
  // Not every server ends its last event with a blank line.
  RETURN_IF_ERROR(Add("\n\n").status());
  if (message_.stop_reason() == v1::STOP_REASON_UNSPECIFIED) {
    return Unavailable("its stream ended before the reply was finished");
  }
  Assemble();
  for (v1::ToolCall& call : *message_.mutable_tool_calls()) {
    if (call.id().empty() || call.id().size() > kMaxCallIdBytes) call.set_id(RandomId("call_"));
  }
  // It is the calls that count: some gateways say "stop" despite them.
  if (message_.stop_reason() == v1::STOP_REASON_END_TURN && !message_.tool_calls().empty()) {
    message_.set_stop_reason(v1::STOP_REASON_TOOL_CALLS);
  }
  return std::move(message_);
}

void ReplyDecoder::AddText(std::string_view text) {
  Append(*message_.mutable_text(), text);
  if (!text.empty()) on_text_(text);
}

void ReplyDecoder::Append(std::string& to, std::string_view more) {
  to += more;
  Count(more.size());
}

void ReplyDecoder::AppendMember(json::object& object, std::string_view key, std::string_view more) {
  json::value& member = object[key];
  if (!member.is_string()) member.emplace_string();
  member.get_string().append(more);
  Count(more.size());
}

}  // namespace deft::agent
