// Requests to OpenAI's Chat Completions.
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

std::vector<std::string> EncodeMessages(const ModelSettings& model, const ModelRequest& request) {
  std::vector<std::string> items;
  const auto add = [&](const json::object& message) { items.push_back(json::serialize(message)); };
  add({{"role", "system"}, {"content", request.system_prompt}});
  // A tool's message holds only text, so its images follow the last result of the reply.
  json::array images;
  for (auto message = request.messages.begin(); message != request.messages.end(); ++message) {
    if ((*message)->has_assistant_message()) {
      add(EncodeAssistant(model, (*message)->assistant_message()));
    } else if ((*message)->has_user_message()) {
      add({{"role", "user"}, {"content", (*message)->user_message().text()}});
    } else {
      const v1::ToolResult& result = (*message)->tool_result();
      add({{"role", "tool"},
           {"tool_call_id", result.call_id()},
           {"content", ResultText(model, result)}});
      for (int i = 0; model.config.images() && i < result.images_size(); ++i) {
        images.push_back(json::object{
            {"type", "text"}, {"text", "From the result of the call " + result.call_id() + ":"}});
        images.push_back(
            json::object{{"type", "image_url"},
                         {"image_url", json::object{{"url", DataUrl(request, result.images(i))}}}});
      }
      const bool is_last = message + 1 == request.messages.end() || !message[1]->has_tool_result();
      if (is_last && !images.empty())
        add({{"role", "user"}, {"content", std::exchange(images, {})}});
    }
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
  return {"/chat/completions", BearerHeaders(model),
          JoinBody(EncodeSettings(model.config, !tools.empty()), tools, "messages",
                   EncodeMessages(model, request))};
}

}  // namespace deft::agent
