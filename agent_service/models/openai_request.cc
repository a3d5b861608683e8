#include "agent_service/models/openai_request.h"

#include <utility>

#include <re2/re2.h>

#include "common/base/json.h"

namespace deft::agent {
namespace {

void AddProviderFields(std::string_view fields, json::object& object) {
  if (fields.empty()) return;
  StatusOr<json::value> parsed = ParseJson(fields);
  if (!parsed.ok() || !parsed->is_object()) return;
  for (auto& field : parsed->get_object()) object[field.key()] = std::move(field.value());
}

// Servers refuse a history that holds a malformed call, which would end the thread for good. The
// call's result has already told the model what it wrote.
std::string_view ReplayableName(const v1::ToolCall& call) {
  static const RE2 kName("[A-Za-z0-9_-]{1,64}");
  return RE2::FullMatch(call.name(), kName) ? std::string_view(call.name()) : "malformed_name";
}

std::string_view ReplayableArguments(const v1::ToolCall& call) {
  const StatusOr<json::value> parsed = ParseJson(call.arguments());
  return parsed.ok() && parsed->is_object() ? std::string_view(call.arguments()) : "{}";
}

// One model's reasoning and signatures mean nothing to another, which may refuse them.
json::object EncodeAssistant(const v1::AssistantMessage& message, bool same_model) {
  json::object encoded = {{"role", "assistant"}, {"content", message.text()}};
  if (same_model) AddProviderFields(message.provider_fields(), encoded);
  if (message.tool_calls().empty()) return encoded;

  if (message.text().empty()) encoded["content"] = nullptr;
  json::array calls;
  for (const v1::ToolCall& call : message.tool_calls()) {
    json::object entry = {{"id", call.id()},
                          {"type", "function"},
                          {"function", json::object{{"name", ReplayableName(call)},
                                                    {"arguments", ReplayableArguments(call)}}}};
    if (same_model) AddProviderFields(call.provider_fields(), entry);
    calls.push_back(std::move(entry));
  }
  encoded["tool_calls"] = std::move(calls);
  return encoded;
}

json::object EncodeMessage(const v1::Event& event, std::string_view model) {
  if (event.has_assistant_message()) {
    return EncodeAssistant(event.assistant_message(), event.assistant_message().model() == model);
  }
  if (event.has_tool_result()) {
    return {{"role", "tool"},
            {"tool_call_id", event.tool_result().call_id()},
            {"content", event.tool_result().content()}};
  }
  return {{"role", "user"}, {"content", event.user_message().text()}};
}

json::object EncodeSettings(const v1::ModelConfig& config, bool has_tools) {
  json::object settings = {{"model", config.model()},
                           {"stream", true},
                           {"stream_options", json::object{{"include_usage", true}}}};
  if (config.max_tokens() > 0) settings["max_tokens"] = config.max_tokens();
  if (config.max_completion_tokens() > 0) {
    settings["max_completion_tokens"] = config.max_completion_tokens();
  }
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

std::string EncodeOpenAiRequest(std::string_view name, const v1::ModelConfig& config,
                                const ModelRequest& request) {
  // Joined as text, because the tools' schemas already are JSON.
  std::string body = json::serialize(EncodeSettings(config, !request.tools.empty()));
  body.pop_back();
  std::vector<std::string> items;
  for (const auto& tool : request.tools) {
    const auto& [tool_name, description, parameters] = tool->spec();
    items.push_back(fmt::format(
        R"({{"type":"function","function":{{"name":{},"description":{},"parameters":{}}}}})",
        JsonString(tool_name), JsonString(description), parameters));
  }
  if (!items.empty()) body += fmt::format(R"(,"tools":[{}])", fmt::join(items, ","));

  items = {json::serialize(json::object{{"role", "system"}, {"content", request.system_prompt}})};
  for (const EventPtr& message : request.messages) {
    items.push_back(json::serialize(EncodeMessage(*message, name)));
  }
  body += fmt::format(R"(,"messages":[{}]}})", fmt::join(items, ","));
  return body;
}

}  // namespace deft::agent
