// Requests to OpenAI's Chat Completions.
#include <list>
#include <utility>

#include <re2/re2.h>

#include "agent_service/models/replay.h"

namespace deft::agent {
namespace {

void AddProviderFields(const json::value& fields, json::object& object) {
  for (const std::string_view key :
       {"reasoning_content", "reasoning", "reasoning_details", "extra_content"}) {
    if (!Member(fields, key).is_null()) object[key] = Member(fields, key);
  }
}

json::object EncodeAssistant(const ModelSettings& model, const v1::AssistantMessage& message) {
  json::object encoded = {{"role", "assistant"}, {"content", message.text()}};
  AddProviderFields(ProviderFields(model, message, message.provider_fields()), encoded);
  if (message.tool_calls().empty()) return encoded;

  if (message.text().empty()) encoded["content"] = nullptr;
  json::array calls;
  for (const v1::ToolCall& call : message.tool_calls()) {
    json::object entry = {{"id", call.id()},
                          {"type", "function"},
                          {"function", json::object{{"name", ReplayableName(call)},
                                                    {"arguments", ReplayableArguments(call)}}}};
    AddProviderFields(ProviderFields(model, message, call.provider_fields()), entry);
    calls.push_back(std::move(entry));
  }
  encoded["tool_calls"] = std::move(calls);
  return encoded;
}

json::object EncodeMessage(const ModelSettings& model, const v1::Event& message) {
  if (message.has_assistant_message()) return EncodeAssistant(model, message.assistant_message());
  if (message.has_user_message())
    return {{"role", "user"}, {"content", message.user_message().text()}};
  return {{"role", "tool"},
          {"tool_call_id", message.tool_result().call_id()},
          {"content", ResultText(model, message.tool_result())}};
}

// `others` gets the text of those that are not among the request's messages.
std::vector<std::string_view> EncodeMessages(const ModelSettings& model,
                                             const ModelRequest& request,
                                             std::list<std::string>& others) {
  std::vector<std::string_view> items;
  const auto add = [&](const json::object& message) {
    items.emplace_back(others.emplace_back(json::serialize(message)));
  };
  add({{"role", "system"}, {"content", request.system_prompt}});
  const std::vector<std::string_view> texts = EncodeEach(
      model, request,
      [&](const v1::Event& each) { return json::serialize(EncodeMessage(model, each)); });
  // A tool's message holds only text, so its images follow the last result of the reply.
  json::array images;
  for (size_t i = 0; i < texts.size(); ++i) {
    items.push_back(texts[i]);
    if (!model.config.images()) continue;
    const v1::ToolResult& result = request.messages[i]->tool_result();
    for (const v1::Image& image : result.images()) {
      images.push_back(json::object{
          {"type", "text"}, {"text", "From the result of the call " + result.call_id() + ":"}});
      images.push_back(json::object{{"type", "image_url"},
                                    {"image_url", json::object{{"url", DataUrl(request, image)}}}});
    }
    const bool is_last = i + 1 == texts.size() || !request.messages[i + 1]->has_tool_result();
    if (is_last && !images.empty()) add({{"role", "user"}, {"content", std::exchange(images, {})}});
  }
  return items;
}

json::object EncodeSettings(const v1::ModelConfig& config, bool has_tools) {
  json::object settings = {{"model", config.model()},
                           {"stream", true},
                           {"stream_options", json::object{{"include_usage", true}}}};
  if (config.max_tokens() > 0) settings["max_tokens"] = config.max_tokens();
  if (config.max_completion_tokens() > 0)
    settings["max_completion_tokens"] = config.max_completion_tokens();
  if (config.has_temperature()) settings["temperature"] = config.temperature();

  static const RE2 kRefusesToolsWithReasoning(R"((.*/)?gpt-5\.[4-6](\D.*)?)");
  if (!config.reasoning_effort().empty()) {
    settings["reasoning_effort"] = config.reasoning_effort();
  } else if (has_tools && RE2::FullMatch(config.model(), kRefusesToolsWithReasoning)) {
    settings["reasoning_effort"] = "none";
  }
  return settings;
}

}  // namespace

EncodedRequest EncodeChatRequest(const ModelSettings& model, const ModelRequest& request) {
  std::vector<std::string> tools;
  for (const auto& tool : request.tools) {
    const ToolSpec& spec = tool->spec();
    tools.push_back(fmt::format(
        R"({{"type":"function","function":{{"name":{},"description":{},"parameters":{}}}}})",
        JsonString(spec.name), JsonString(spec.description), spec.parameters));
  }
  std::list<std::string> others;
  return {"/chat/completions", BearerHeaders(model),
          JoinBody(EncodeSettings(model.config, !tools.empty()), tools, "messages",
                   EncodeMessages(model, request, others))};
}

}  // namespace deft::agent
