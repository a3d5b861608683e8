#include "agent_service/models/openai_model.h"

#include <utility>

#include <absl/time/clock.h>

#include "agent_service/models/openai_reply.h"
#include "agent_service/models/openai_request.h"
#include "agent_service/models/retry.h"
#include "common/base/process.h"
#include "common/base/proto.h"
#include "common/base/text.h"

namespace deft::agent {
namespace {

// A query, such as Azure's api-version, stays at the end.
std::string CompletionsUrl(std::string_view base_url) {
  const size_t query = std::min(base_url.find('?'), base_url.size());
  const std::string_view path = base_url.substr(0, query);
  return fmt::format("{}/chat/completions{}", path.substr(0, path.find_last_not_of('/') + 1),
                     base_url.substr(query));
}

StatusOr<std::string> ReadApiKey(const std::string& variable) {
  if (variable.empty()) return "";
  // A key read from a file, as a Kubernetes secret is, often ends in a line break.
  std::string key(Trim(Environment(variable)));
  if (key.empty())
    return InvalidArgument("api_key_env names {}, which is not set", Quote(variable));
  if (HasControlCharacter(key)) return InvalidArgument("{} holds a control character", variable);
  return key;
}

class OpenAiModel final : public Model {
 public:
  OpenAiModel(std::string name, v1::ModelConfig config, std::string api_key, HttpClient& http)
      : name_(std::move(name)),
        config_(std::move(config)),
        api_key_(std::move(api_key)),
        http_(http) {}

  Task<StatusOr<v1::AssistantMessage>> Complete(const ModelRequest& request,
                                                const ModelObserver& observer,
                                                std::stop_token stop) const override {
    HttpRequest post{
        .url = CompletionsUrl(config_.base_url()),
        .headers = {"Content-Type: application/json", "Accept: text/event-stream"},
        .body = EncodeOpenAiRequest(name_, config_, request),
        .timeouts = {.connect = DurationOr(config_.connect_timeout(), absl::Seconds(10)),
                     .idle = DurationOr(config_.idle_timeout(), absl::Minutes(5)),
                     .total = DurationOr(config_.request_timeout(), absl::Minutes(15))}};
    if (!api_key_.empty()) post.headers.push_back("Authorization: Bearer " + api_key_);

    const RetryPolicy policy = RetryPolicy::Of(config_);
    const std::function<Task<Attempt>()> attempt = [&] { return Try(post, observer, stop); };
    co_return Annotate(co_await WithRetries(policy, attempt, observer, stop), "the model " + name_);
  }

 private:
  Task<Attempt> Try(const HttpRequest& post, const ModelObserver& observer,
                    std::stop_token stop) const {
    const absl::Time start = absl::Now();
    OpenAiReplyDecoder decoder(observer.on_text);
    const BodyReader reader = [&](std::string_view bytes) { return decoder.Add(bytes); };
    const StatusOr<HttpResponse> response = co_await http_.Post(post, reader, std::move(stop));
    if (!response.ok()) co_return Attempt{WithoutKey(response.status())};

    StatusOr<v1::AssistantMessage> reply = Interpret(*response, std::move(decoder));
    if (!reply.ok()) co_return Attempt{WithoutKey(reply.status()), response->retry_after};
    reply->set_model(name_);
    *reply->mutable_latency() = ToProto(absl::Now() - start);
    co_return Attempt{std::move(reply)};
  }

  static StatusOr<v1::AssistantMessage> Interpret(const HttpResponse& response,
                                                  OpenAiReplyDecoder decoder) {
    if (response.status / 100 != 2) {
      return Status(
          CodeOfHttpError(response.status),
          fmt::format("HTTP {}: {}", response.status, DescribeOpenAiError(response.excerpt)));
    }
    if (!decoder.saw_event() && !response.excerpt.empty()) {
      return Unavailable("it answered with no event stream, but: {}",
                         DescribeOpenAiError(response.excerpt));
    }
    return std::move(decoder).Finish();
  }

  // Some servers quote the key that they refuse, and the error goes to the caller.
  Status WithoutKey(const Status& status) const {
    if (api_key_.empty()) return status;
    return {status.code(), ReplaceAll(MessageOf(status), api_key_, "[API key]")};
  }

  const std::string name_;
  const v1::ModelConfig config_;
  const std::string api_key_;
  HttpClient& http_;
};

}  // namespace

StatusOr<std::shared_ptr<const Model>> MakeOpenAiModel(const std::string& name,
                                                       const v1::ModelConfig& config,
                                                       HttpClient& http) {
  RETURN_IF_ERROR(Annotate(HttpClient::CheckUrl(config.base_url()), "base_url"));
  if (config.model().empty()) return InvalidArgument("model is not set");
  ASSIGN_OR_RETURN(std::string api_key, ReadApiKey(config.api_key_env()));
  return std::make_shared<const OpenAiModel>(name, config, std::move(api_key), http);
}

}  // namespace deft::agent
