// Replies from OpenAI's Responses. Deltas are only shown: the reply is made of the finished items.
#include <map>
#include <utility>

#include "agent_service/models/dialect.h"

namespace deft::agent {
namespace {

v1::Usage DecodeUsage(const json::value& reported) {
  v1::Usage usage;
  const json::value& input = Member(reported, "input_tokens_details");
  usage.set_input_tokens(CountOf(Member(reported, "input_tokens")));
  usage.set_output_tokens(CountOf(Member(reported, "output_tokens")));
  usage.set_cached_input_tokens(CountOf(Member(input, "cached_tokens")));
  usage.set_cache_write_tokens(CountOf(Member(input, "cache_write_tokens")));
  usage.set_reasoning_tokens(
      CountOf(Member(Member(reported, "output_tokens_details"), "reasoning_tokens")));
  return usage;
}

int64_t HttpStatusOf(const json::value& error) {
  const std::string_view code = StringOf(Member(error, "code"));
  return code.empty() || code == "server_error" || code == "rate_limit_exceeded" ? 500 : 400;
}

class ResponsesDecoder final : public ReplyDecoder {
  StatusOr<bool> AddEvent(const json::value& event) override {
    const std::string_view type = StringOf(Member(event, "type"));
    const json::value& response = Member(event, "response");
    if (type == "error") {
      return StreamError(
          HttpStatusOf(Member(event, "error").is_object() ? Member(event, "error") : event), event);
    }
    if (type == "response.failed")
      return StreamError(HttpStatusOf(Member(response, "error")), Member(response, "error"));
    if (type == "response.output_text.delta" || type == "response.refusal.delta")
      AddText(StringOf(Member(event, "delta")));
    if (type == "response.output_item.done")
      Keep(CountOf(Member(event, "output_index")), Member(event, "item"));
    if (type != "response.completed" && type != "response.incomplete") return false;

    const json::array& output = ArrayOf(Member(response, "output"));
    for (size_t i = 0; i < output.size(); ++i) Keep(i, output[i]);
    *message().mutable_usage() = DecodeUsage(Member(response, "usage"));
    const bool is_filtered =
        Member(Member(response, "incomplete_details"), "reason") == "content_filter";
    message().set_stop_reason(type == "response.completed" ? v1::STOP_REASON_END_TURN
                              : is_filtered                ? v1::STOP_REASON_CONTENT_FILTER
                                                           : v1::STOP_REASON_LENGTH);
    return true;
  }

  void Keep(uint64_t index, const json::value& item) {
    if (items_.emplace(index, item).second) Count(json::serialize(item).size());
  }

  void Assemble() override {
    std::string text;
    json::array replayed;
    bool must_be_replayed = false;
    for (auto& [index, item] : items_) {
      const json::value& type = Member(item, "type");
      if (type == "function_call") {
        v1::ToolCall& call = *message().add_tool_calls();
        call.set_id(std::string(StringOf(Member(item, "call_id"))));
        call.set_name(std::string(StringOf(Member(item, "name"))));
        call.set_arguments(std::string(StringOf(Member(item, "arguments"))));
        replayed.push_back(json::object{{"type", type}, {"id", Member(item, "id")}});
      } else if (type == "message" || type == "reasoning") {
        for (const json::value& part : ArrayOf(Member(item, "content"))) {
          if (type == "message")
            text += StringOf(Member(part, Member(part, "type") == "refusal" ? "refusal" : "text"));
        }
        must_be_replayed =
            must_be_replayed || type == "reasoning" || Member(item, "phase").is_string();
        replayed.push_back(std::move(item));
      }
    }
    // Reasoning that was cut off before it led to anything is refused if it is sent back.
    while (!replayed.empty() && Member(replayed.back(), "type") == "reasoning") replayed.pop_back();
    if (!text.empty()) message().set_text(std::move(text));
    if (must_be_replayed)
      message().set_provider_fields(
          json::serialize(json::object{{"responses_output", std::move(replayed)}}));
  }

  std::map<uint64_t, json::value> items_;
};

}  // namespace

std::unique_ptr<ReplyDecoder> MakeResponsesDecoder() {
  return std::make_unique<ResponsesDecoder>();
}

}  // namespace deft::agent
