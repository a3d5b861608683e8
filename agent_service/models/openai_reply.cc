#include "agent_service/models/openai_reply.h"

#include <algorithm>
#include <set>

#include "agent_service/models/retry.h"
#include "common/base/limits.h"
#include "common/base/text.h"
#include "common/crypto/digest.h"

namespace deft::agent {
namespace {

// So that its event fits in the 4 MiB that gRPC clients accept by default.
constexpr size_t kMaxReplyBytes = 3 * kMiB;
constexpr size_t kBytesCountedPerCall = 1024;
constexpr size_t kMaxCallIdBytes = 256;

uint64_t CountOf(const json::value& value) {
  return value.is_int64() ? std::max<int64_t>(value.get_int64(), 0) : 0;
}

v1::Usage DecodeUsage(const json::value& reported) {
  v1::Usage usage;
  usage.set_input_tokens(CountOf(Member(reported, "prompt_tokens")));
  usage.set_output_tokens(CountOf(Member(reported, "completion_tokens")));
  usage.set_cached_input_tokens(
      CountOf(Member(Member(reported, "prompt_tokens_details"), "cached_tokens")));
  usage.set_reasoning_tokens(
      CountOf(Member(Member(reported, "completion_tokens_details"), "reasoning_tokens")));
  return usage;
}

// An error inside a stream that began with HTTP 200. OpenRouter gives it an HTTP status as its
// code.
Status StreamError(const json::value& holder) {
  const json::value& code = Member(Member(holder, "error"), "code");
  const bool is_http = code.is_int64() && code.get_int64() >= 400;
  return {is_http ? CodeOfHttpError(code.get_int64()) : StatusCode::kUnavailable,
          "its stream reported an error: " + DescribeOpenAiError(json::serialize(holder))};
}

// Appends to a member that holds text, and creates it if need be.
void AppendMember(json::object& object, std::string_view key, std::string_view more) {
  json::value& member = object[key];
  if (!member.is_string()) member.emplace_string();
  member.get_string().append(more);
}

v1::StopReason StopReasonOf(std::string_view finish_reason, bool has_calls) {
  if (finish_reason == "length") return v1::STOP_REASON_LENGTH;
  if (finish_reason == "content_filter") return v1::STOP_REASON_CONTENT_FILTER;
  // Some gateways say "stop" despite the calls.
  return has_calls ? v1::STOP_REASON_TOOL_CALLS : v1::STOP_REASON_END_TURN;
}

}  // namespace

std::string DescribeOpenAiError(std::string_view body) {
  const json::value parsed = ParseJson(body).value_or(nullptr);
  // Gemini wraps the error in a list, and Ollama's is a plain string.
  const json::value& holder = ArrayOf(parsed).empty() ? parsed : ArrayOf(parsed).front();
  const json::value& error = Member(holder, "error");
  const json::value& message = error.is_string() ? error : Member(error, "message");
  return EscapeControls(Abbreviate(Trim(message.is_string() ? StringOf(message) : body), 500));
}

StatusOr<bool> OpenAiReplyDecoder::Add(std::string_view bytes) {
  ASSIGN_OR_RETURN(const std::vector<std::string> events, events_.Add(bytes));
  for (const std::string& data : events) {
    saw_event_ = true;
    done_ = done_ || Trim(data) == "[DONE]";
    if (done_ || Trim(data).empty()) continue;
    const StatusOr<json::value> chunk = ParseJson(data);
    if (!chunk.ok())
      return Unavailable("its stream has a chunk that is {}", MessageOf(chunk.status()));
    RETURN_IF_ERROR(AddChunk(*chunk));
    if (bytes_kept_ > kMaxReplyBytes)
      return ResourceExhausted("its reply is over the limit of 3 MiB");
  }
  return done_;
}

Status OpenAiReplyDecoder::AddChunk(const json::value& chunk) {
  if (!Member(chunk, "error").is_null()) return StreamError(chunk);
  if (Member(chunk, "usage").is_object())
    *message_.mutable_usage() = DecodeUsage(Member(chunk, "usage"));

  // The chunk with the usage has empty, null or absent choices.
  const json::array& choices = ArrayOf(Member(chunk, "choices"));
  if (choices.empty()) return OkStatus();
  const std::string_view finish_reason = StringOf(Member(choices.front(), "finish_reason"));
  if (finish_reason == "error") return StreamError(choices.front());
  if (!finish_reason.empty()) finish_reason_ = finish_reason;
  AddDelta(Member(choices.front(), "delta"));
  return OkStatus();
}

void OpenAiReplyDecoder::AddDelta(const json::value& delta) {
  for (const std::string_view key : {"content", "refusal"}) {
    const std::string_view text = StringOf(Member(delta, key));
    Append(*message_.mutable_text(), text);
    if (!text.empty()) on_text_(text);
  }
  // DeepSeek's and vLLM's names. DeepSeek wants the field back even if it is empty.
  for (const std::string_view key : {"reasoning_content", "reasoning"}) {
    const json::value& reasoning = Member(delta, key);
    if (reasoning.is_string()) AppendMember(provider_fields_, key, StringOf(reasoning));
    bytes_kept_ += StringOf(reasoning).size();
  }
  for (const json::value& detail : ArrayOf(Member(delta, "reasoning_details")))
    AddReasoningDetail(detail);
  // Gemini's signature, when the reply has no call to carry it.
  if (const json::value& extra = Member(delta, "extra_content"); !extra.is_null()) {
    provider_fields_["extra_content"] = extra;
  }
  for (const json::value& fragment : ArrayOf(Member(delta, "tool_calls")))
    AddCallFragment(fragment);
}

// OpenRouter streams each block of reasoning in pieces, with its signature in the last. A signature
// covers the whole block, so the pieces must go back as one.
void OpenAiReplyDecoder::AddReasoningDetail(const json::value& detail) {
  json::value& kept = provider_fields_["reasoning_details"];
  json::array& blocks = kept.is_array() ? kept.get_array() : kept.emplace_array();
  const std::string_view type = StringOf(Member(detail, "type"));
  const bool continues = (type == "reasoning.text" || type == "reasoning.summary") &&
                         !blocks.empty() &&
                         Member(blocks.back(), "type") == Member(detail, "type") &&
                         Member(blocks.back(), "index") == Member(detail, "index") &&
                         StringOf(Member(blocks.back(), "signature")).empty();
  if (!continues) {
    bytes_kept_ += json::serialize(detail).size();
    blocks.push_back(detail);
    return;
  }
  json::object& block = blocks.back().get_object();
  for (const auto& field : detail.get_object()) {
    if (field.key() == "text" || field.key() == "summary") {
      AppendMember(block, field.key(), StringOf(field.value()));
      bytes_kept_ += StringOf(field.value()).size();
    } else if (!field.value().is_null()) {
      block[field.key()] = field.value();
    }
  }
}

// Fragments belong to a call by their index, but some gateways leave that out or always send 0. So
// a new ID starts a new call. Where IDs are absent or all alike too, so does anything more after
// arguments that are already whole.
v1::ToolCall& OpenAiReplyDecoder::CallFor(const Fragment& fragment) {
  const auto open = std::find_if(calls_.rbegin(), calls_.rend(), [&](const PartialCall& partial) {
    return (!fragment.index || !partial.index || partial.index == fragment.index) &&
           (fragment.id.empty() || partial.call.id().empty() || partial.call.id() == fragment.id);
  });
  v1::ToolCall fresh;
  if (open != calls_.rend()) {
    v1::ToolCall& call = open->call;
    const bool has_ids = !fragment.id.empty() || !call.id().empty();
    const bool same_tool = fragment.name.empty() || fragment.name == call.name();
    const bool may_start_another =
        fragment.arguments.starts_with('{') || !same_tool || (!fragment.name.empty() && !has_ids);
    if (!may_start_another || !Trim(call.arguments()).ends_with('}') ||
        !ParseJson(call.arguments()).ok()) {
      return call;
    }
    // Not another call after all: `{}` held the place of the arguments, or they are sent again
    // whole.

    if ((fragment.name.empty() && call.arguments() == "{}") ||
        (has_ids && same_tool && call.arguments() == fragment.arguments)) {
      call.clear_arguments();
      return call;
    }
    if (fragment.name.empty()) fresh.set_name(call.name());
  }
  bytes_kept_ += kBytesCountedPerCall;
  return calls_.emplace_back(PartialCall{fragment.index, std::move(fresh)}).call;
}

void OpenAiReplyDecoder::AddCallFragment(const json::value& sent) {
  const json::value& index = Member(sent, "index");
  const json::value& function = Member(sent, "function");
  const json::value& arguments = Member(function, "arguments");
  const Fragment fragment{
      .index = index.is_int64() ? std::optional(index.get_int64()) : std::nullopt,
      .id = StringOf(Member(sent, "id")),
      .name = StringOf(Member(function, "name")),
      .arguments = arguments.is_structured() ? json::serialize(arguments)
                                             : std::string(StringOf(arguments))};

  v1::ToolCall& call = CallFor(fragment);
  // Some gateways repeat both in every fragment.
  if (call.id().empty()) Append(*call.mutable_id(), fragment.id);
  if (call.name().empty()) Append(*call.mutable_name(), fragment.name);
  Append(*call.mutable_arguments(), fragment.arguments);
  if (const json::value& extra = Member(sent, "extra_content"); !extra.is_null()) {
    call.clear_provider_fields();
    Append(*call.mutable_provider_fields(),
           json::serialize(json::object{{"extra_content", extra}}));
  }
}

void OpenAiReplyDecoder::Append(std::string& to, std::string_view more) {
  to += more;
  bytes_kept_ += more.size();
}

StatusOr<v1::AssistantMessage> OpenAiReplyDecoder::Finish() && {
  // Not every server ends its last event with a blank line.
  RETURN_IF_ERROR(Add("\n\n").status());
  if (finish_reason_.empty()) return Unavailable("its stream ended before the reply was finished");

  std::set<std::string> ids;
  for (auto& [index, call] : calls_) {
    if (call.id().empty() || call.id().size() > kMaxCallIdBytes || !ids.insert(call.id()).second) {
      call.set_id(RandomId("call_"));
    }

    *message_.add_tool_calls() = std::move(call);
  }
  message_.set_stop_reason(StopReasonOf(finish_reason_, !calls_.empty()));
  if (!provider_fields_.empty()) message_.set_provider_fields(json::serialize(provider_fields_));
  return std::move(message_);
}

}  // namespace deft::agent
