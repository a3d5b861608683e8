// Replies from Chat Completions, as any of the gateways streams them.
#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "agent_service/models/dialect.h"
#include "common/base/text.h"

namespace deft::agent {
namespace {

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

// OpenRouter gives an error an HTTP status as its code.
int64_t HttpStatusOf(const json::value& holder) {
  const uint64_t code = CountOf(Member(Member(holder, "error"), "code"));
  return code >= 400 ? code : 500;
}

v1::StopReason StopReasonOf(std::string_view finish_reason) {
  if (finish_reason == "length") return v1::STOP_REASON_LENGTH;
  return finish_reason == "content_filter" ? v1::STOP_REASON_CONTENT_FILTER
                                           : v1::STOP_REASON_END_TURN;
}

class ChatDecoder final : public ReplyDecoder {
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

  StatusOr<bool> AddEvent(const json::value& chunk) override;
  void Assemble() override;
  void AddDelta(const json::value& delta);
  void AddReasoningDetail(const json::value& detail);
  void AddCallFragment(const json::value& sent);
  v1::ToolCall& CallFor(const Fragment& fragment);

  std::vector<PartialCall> calls_;
  json::object provider_fields_;
};

// No chunk is the last: the usage follows the finish reason, and "[DONE]" follows that.
StatusOr<bool> ChatDecoder::AddEvent(const json::value& chunk) {
  if (!Member(chunk, "error").is_null()) return StreamError(HttpStatusOf(chunk), chunk);
  if (Member(chunk, "usage").is_object())
    *message().mutable_usage() = DecodeUsage(Member(chunk, "usage"));

  // The chunk with the usage has empty, null or absent choices.
  const json::array& choices = ArrayOf(Member(chunk, "choices"));
  if (choices.empty()) return false;
  const std::string_view finish_reason = StringOf(Member(choices.front(), "finish_reason"));
  if (finish_reason == "error") return StreamError(HttpStatusOf(choices.front()), choices.front());
  if (!finish_reason.empty()) message().set_stop_reason(StopReasonOf(finish_reason));
  AddDelta(Member(choices.front(), "delta"));
  return false;
}

void ChatDecoder::AddDelta(const json::value& delta) {
  for (const std::string_view key : {"content", "refusal"}) AddText(StringOf(Member(delta, key)));
  // DeepSeek's and vLLM's names. DeepSeek wants the field back even if it is empty.
  for (const std::string_view key : {"reasoning_content", "reasoning"}) {
    const json::value& reasoning = Member(delta, key);
    if (reasoning.is_string()) AppendMember(provider_fields_, key, StringOf(reasoning));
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
void ChatDecoder::AddReasoningDetail(const json::value& detail) {
  json::value& kept = provider_fields_["reasoning_details"];
  json::array& blocks = kept.is_array() ? kept.get_array() : kept.emplace_array();
  const std::string_view type = StringOf(Member(detail, "type"));
  const bool continues = (type == "reasoning.text" || type == "reasoning.summary") &&
                         !blocks.empty() &&
                         Member(blocks.back(), "type") == Member(detail, "type") &&
                         Member(blocks.back(), "index") == Member(detail, "index") &&
                         StringOf(Member(blocks.back(), "signature")).empty();
  if (!continues) {
    Count(json::serialize(detail).size());
    blocks.push_back(detail);
    return;
  }
  json::object& block = blocks.back().get_object();
  for (const auto& field : detail.get_object()) {
    if (field.key() == "text" || field.key() == "summary") {
      AppendMember(block, field.key(), StringOf(field.value()));
    } else if (!field.value().is_null()) {
      block[field.key()] = field.value();
    }
  }
}

// Fragments belong to a call by their index, but some gateways leave that out or always send 0. So
// a new ID starts a new call. Where IDs are absent or all alike too, so does anything more after
// arguments that are already whole.
v1::ToolCall& ChatDecoder::CallFor(const Fragment& fragment) {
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
  Count(kBytesCountedPerCall);
  return calls_.emplace_back(PartialCall{fragment.index, std::move(fresh)}).call;
}

void ChatDecoder::AddCallFragment(const json::value& sent) {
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

void ChatDecoder::Assemble() {
  for (auto& [index, call] : calls_) *message().add_tool_calls() = std::move(call);
  if (!provider_fields_.empty()) message().set_provider_fields(json::serialize(provider_fields_));
}

}  // namespace

std::unique_ptr<ReplyDecoder> MakeChatDecoder() { return std::make_unique<ChatDecoder>(); }

}  // namespace deft::agent
