// Requests to Anthropic's Messages.
#include <algorithm>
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

json::object CallBlock(const v1::ToolCall& call) {
  return {{"type", "tool_use"},
          {"id", PlainNameFor(call.id())},
          {"name", ReplayableName(call)},
          {"input", ParseJson(ReplayableArguments(call)).value()}};
}

// The reply's blocks in order, with only the type of each call.
json::array KeptBlocks(const ModelSettings& model, const v1::AssistantMessage& reply) {
  const json::value fields = ProviderFields(model, reply, reply.provider_fields());
  return ArrayOf(Member(fields, "anthropic_content"));
}

json::array ReplyBlocks(const ModelSettings& model, const v1::AssistantMessage& reply) {
  const json::array kept = KeptBlocks(model, reply);
  json::array blocks;
  if (kept.empty() && !Trim(reply.text()).empty()) blocks.push_back(TextBlock(reply.text()));
  auto call = reply.tool_calls().begin();
  for (const json::value& block : kept) {
    if (Member(block, "type") != "tool_use") {
      blocks.push_back(block);
    } else if (call != reply.tool_calls().end()) {
      blocks.push_back(CallBlock(*call++));
    }
  }
  while (call != reply.tool_calls().end()) blocks.push_back(CallBlock(*call++));
  return blocks;
}

json::object ResultBlock(const ModelSettings& model, const ModelRequest& request,
                         const v1::ToolResult& result) {
  json::object block = {{"type", "tool_result"},
                        {"tool_use_id", PlainNameFor(result.call_id())},
                        {"content", ResultText(model, result)}};
  if (result.is_error()) block["is_error"] = true;
  if (result.images().empty() || !model.config.images()) return block;
  json::array parts;
  parts.push_back(TextBlock(ResultText(model, result)));
  for (const v1::Image& image : result.images()) {
    const json::object source = {{"type", "base64"},
                                 {"media_type", image.media_type()},
                                 {"data", *request.images.at(image.digest())}};
    parts.push_back(json::object{{"type", "image"}, {"source", source}});
  }
  block["content"] = std::move(parts);
  return block;
}

// Separated by commas. A reply may have none.
std::string BlocksOf(const ModelSettings& model, const ModelRequest& request,
                     const v1::Event& message) {
  if (message.has_user_message()) return json::serialize(TextBlock(message.user_message().text()));
  if (message.has_tool_result())
    return json::serialize(ResultBlock(model, request, message.tool_result()));
  const std::string list = json::serialize(ReplyBlocks(model, message.assistant_message()));
  return list.substr(1, list.size() - 2);
}

// Blocks of one role that follow each other make one message, in which results come first.
std::string EncodeMessages(const ModelSettings& model, const ModelRequest& request) {
  const std::vector<std::string_view> blocks = EncodeEach(
      model, request, [&](const v1::Event& message) { return BlocksOf(model, request, message); });
  std::string text;
  std::string_view last_role;
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (blocks[i].empty()) continue;
    const std::string_view role =
        request.messages[i]->has_assistant_message() ? "assistant" : "user";
    text += role == last_role
                ? ","
                : fmt::format(R"({}{{"role":"{}","content":[)", text.empty() ? "" : "]},", role);
    text += blocks[i];
    last_role = role;
  }
  if (!text.empty()) text += "]}";
  return text;
}

// Whether it holds thinking that was signed for a prefix which has since changed.
bool HasStaleThinking(const ModelSettings& model, const ModelRequest& request) {
  return std::ranges::any_of(request.messages, [&](const EventPtr& message) {
    return message->sequence() < request.unchanged_since &&
           !KeptBlocks(model, message->assistant_message()).empty();
  });
}

}  // namespace

EncodedRequest EncodeAnthropicRequest(const ModelSettings& model, const ModelRequest& request) {
  const v1::ModelConfig& config = model.config;
  EncodedRequest encoded{config.base_url().ends_with("/v1") || config.base_url().ends_with("/v1/")
                             ? "/messages"
                             : "/v1/messages",
                         {"anthropic-version: 2023-06-01"}};
  if (!model.api_key.empty()) encoded.headers.push_back("x-api-key: " + model.api_key);

  const bool has_stale_thinking = HasStaleThinking(model, request);
  json::object settings = {{"model", config.model()}, {"stream", true}};
  json::object thinking;
  uint32_t budget = 0;
  if (absl::SimpleAtoi(config.thinking(), &budget)) {
    thinking = {{"type", "enabled"}, {"budget_tokens", budget}};
  } else if (!config.thinking().empty() || has_stale_thinking) {
    thinking["type"] = "adaptive";
  }
  // Models that bind thinking to its prefix would otherwise refuse the whole request.
  if (has_stale_thinking) {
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
  encoded.body = JoinBody(settings, tools, "messages", {EncodeMessages(model, request)});
  return encoded;
}

}  // namespace deft::agent
