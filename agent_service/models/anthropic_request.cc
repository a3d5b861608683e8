// Requests to Anthropic's Messages.
#include <utility>

#include <absl/strings/numbers.h>

#include "agent_service/models/replay.h"
#include "common/base/text.h"

namespace deft::agent {
namespace {

constexpr uint32_t kDefaultMaxTokens = 8'192;

json::object TextBlock(std::string_view text) { return {{"type", "text"}, {"text", text}}; }

// A schema with oneOf, anyOf or allOf at its root is refused, so that part moves to the
// description.
std::string EncodeTool(const ToolSpec& spec) {
  std::string description = spec.description;
  std::string parameters = spec.parameters;
  if (parameters.find("Of\"") != std::string::npos) {
    json::value schema = ParseJson(parameters).value();
    for (const std::string_view key : {"oneOf", "anyOf", "allOf"}) {
      if (Member(schema, key).is_null()) continue;
      description += fmt::format("\nThe input must also satisfy {}: {}", key,
                                 json::serialize(Member(schema, key)));
      schema.get_object().erase(key);
    }
    parameters = json::serialize(schema);
  }
  return fmt::format(R"({{"name":{},"description":{},"input_schema":{}}})", JsonString(spec.name),
                     JsonString(description), parameters);
}

// Each of its two parts ends at a cache point, so that a change of memory leaves the first cached.
json::array EncodeSystem(const ModelRequest& request, const json::value& cache_control) {
  const std::string_view prompt = request.system_prompt;
  const size_t cut = std::min(request.personal_from, prompt.size());
  json::array blocks;
  for (const std::string_view part : {Trim(prompt.substr(0, cut)), Trim(prompt.substr(cut))}) {
    if (part.empty()) continue;
    json::object& block = blocks.emplace_back(TextBlock(part)).get_object();
    if (!cache_control.is_null()) block["cache_control"] = cache_control;
  }
  return blocks;
}

class MessageEncoder {
 public:
  MessageEncoder(const ModelSettings& model, const ModelRequest& request)
      : model_(model), request_(request) {
    for (const EventPtr& message : request.messages) {
      if (message->has_assistant_message()) {
        AddReply(*message);
      } else if (message->has_tool_result()) {
        AddResult(message->tool_result());
      } else {
        Add("user", TextBlock(message->user_message().text()));
      }
    }
    EndMessage();
  }

  const std::vector<std::string>& messages() const { return messages_; }

  // Whether it holds thinking that was signed for a prefix which has since changed.
  bool has_stale_thinking() const { return has_stale_thinking_; }

 private:
  // "anthropic_content" holds the reply's blocks in order, with only the type of each call.
  void AddReply(const v1::Event& event) {
    const v1::AssistantMessage& reply = event.assistant_message();
    const json::value fields = ProviderFields(model_, reply, reply.provider_fields());
    const json::array& blocks = ArrayOf(Member(fields, "anthropic_content"));
    if (!blocks.empty() && event.sequence() < request_.unchanged_since) has_stale_thinking_ = true;
    if (blocks.empty() && !Trim(reply.text()).empty()) Add("assistant", TextBlock(reply.text()));
    auto call = reply.tool_calls().begin();
    for (const json::value& block : blocks) {
      if (Member(block, "type") != "tool_use") {
        Add("assistant", block);
      } else if (call != reply.tool_calls().end()) {
        AddCall(*call++);
      }
    }
    while (call != reply.tool_calls().end()) AddCall(*call++);
  }

  void AddCall(const v1::ToolCall& call) {
    Add("assistant", json::object{{"type", "tool_use"},
                                  {"id", PlainNameFor(call.id())},
                                  {"name", ReplayableName(call)},
                                  {"input", ParseJson(ReplayableArguments(call)).value()}});
  }

  void AddResult(const v1::ToolResult& result) {
    json::object block = {{"type", "tool_result"},
                          {"tool_use_id", PlainNameFor(result.call_id())},
                          {"content", ResultText(model_, result)}};
    if (result.is_error()) block["is_error"] = true;
    if (!result.images().empty() && model_.config.images()) {
      json::array parts;
      parts.push_back(TextBlock(ResultText(model_, result)));
      for (const v1::Image& image : result.images()) {
        const json::object source = {{"type", "base64"},
                                     {"media_type", image.media_type()},
                                     {"data", *request_.images.at(image.digest())}};
        parts.push_back(json::object{{"type", "image"}, {"source", source}});
      }
      block["content"] = std::move(parts);
    }
    Add("user", std::move(block));
  }

  // Blocks of one role that follow each other make one message, in which results come first.
  void Add(std::string_view role, json::value block) {
    if (role != role_) EndMessage();
    role_ = role;
    blocks_.push_back(std::move(block));
  }

  void EndMessage() {
    if (blocks_.empty()) return;
    messages_.push_back(
        json::serialize(json::object{{"role", role_}, {"content", std::exchange(blocks_, {})}}));
  }

  const ModelSettings& model_;
  const ModelRequest& request_;
  std::vector<std::string> messages_;
  std::string_view role_;
  json::array blocks_;
  bool has_stale_thinking_ = false;
};

}  // namespace

EncodedRequest EncodeAnthropicRequest(const ModelSettings& model, const ModelRequest& request) {
  const v1::ModelConfig& config = model.config;
  EncodedRequest encoded{config.base_url().ends_with("/v1") || config.base_url().ends_with("/v1/")
                             ? "/messages"
                             : "/v1/messages",
                         {"anthropic-version: 2023-06-01"}};
  if (!model.api_key.empty()) encoded.headers.push_back("x-api-key: " + model.api_key);

  const MessageEncoder conversation(model, request);
  json::object settings = {{"model", config.model()}, {"stream", true}};
  json::object thinking;
  uint32_t budget = 0;
  if (absl::SimpleAtoi(config.thinking(), &budget)) {
    thinking = {{"type", "enabled"}, {"budget_tokens", budget}};
  } else if (!config.thinking().empty() || conversation.has_stale_thinking()) {
    thinking["type"] = "adaptive";
  }
  // Models that bind thinking to its prefix would otherwise refuse the whole request.
  if (conversation.has_stale_thinking()) {
    thinking["block_binding"] = json::object{{"prefix_mismatch_behavior", "drop_block"}};
    encoded.headers.emplace_back("anthropic-beta: thinking-binding-controls-2026-08-01");
  }
  if (!thinking.empty()) settings["thinking"] = std::move(thinking);
  const uint32_t most = std::max(config.max_tokens(), config.max_completion_tokens());
  settings["max_tokens"] = most > 0 ? most : budget + kDefaultMaxTokens;
  if (config.has_temperature()) settings["temperature"] = config.temperature();
  if (!config.reasoning_effort().empty())
    settings["output_config"] = json::object{{"effort", config.reasoning_effort()}};

  // At the top level, it puts a cache point at the end of the conversation.
  json::value cache_control;
  if (config.prompt_cache() != "off") {
    cache_control.emplace_object()["type"] = "ephemeral";
    if (config.prompt_cache() == "1h") cache_control.get_object()["ttl"] = "1h";
    settings["cache_control"] = cache_control;
  }
  settings["system"] = EncodeSystem(request, cache_control);

  std::vector<std::string> tools;
  tools.reserve(request.tools.size());
  for (const auto& tool : request.tools) tools.push_back(EncodeTool(tool->spec()));
  encoded.body = JoinBody(settings, tools, "messages", conversation.messages());
  return encoded;
}

}  // namespace deft::agent
