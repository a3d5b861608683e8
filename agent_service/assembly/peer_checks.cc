#include "agent_service/assembly/peer_checks.h"

#include <utility>

#include "agent_service/models/http_model.h"
#include "common/base/proto.h"
#include "common/base/text.h"
#include "common/clients/memory_host.h"
#include "common/rpc/doctor_check.h"

namespace deft::agent {
namespace {

std::string ModelRemedy(const std::string& name, const Status& failure) {
  const std::string cause = MessageOf(failure);
  const auto says = [&](std::string_view text) { return cause.find(text) != std::string::npos; };
  if (says("HTTP 401") || says("HTTP 403"))
    return fmt::format(
        "Put a valid key in the variable that models.{}.api_key_env names, and restart the agent",
        name);
  if (says("HTTP 404"))
    return fmt::format(
        "Check models.{0}.model, and that models.{0}.base_url ends as the provider's does, often "
        "in /v1",
        name);
  if (says("HTTP 429")) return "Raise the key's quota with the provider, or wait";
  if (says("HTTP "))
    return fmt::format("Check that models.{} names a provider and settings that this server takes",
                       name);
  return fmt::format(
      "Start the server at models.{}.base_url, or correct that; check any https_proxy too", name);
}

v1::Check ServiceCheck(std::string_view service, const Status& outcome) {
  const std::string name = fmt::format("agent to {}", service);
  if (outcome.ok())
    return MakeCheck(name, v1::VERDICT_OK, "it answers, and signs with a trusted key");
  std::string remedy = fmt::format("Start deft-{0}, or correct agent_service.{0}", service);
  if (absl::IsUnauthenticated(outcome))
    remedy = fmt::format("List the agent's public key in deft-{}'s auth.agent_key_files", service);
  if (absl::IsPermissionDenied(outcome) || absl::IsDataLoss(outcome))
    remedy = fmt::format("List its public key in the agent's trust.{}_key_files", service);
  if (absl::IsResourceExhausted(outcome)) remedy = "Add sandboxes, or raise sandbox.queue";
  return MakeCheck(name, v1::VERDICT_FAILED, MessageOf(outcome), remedy);
}

Task<v1::Check> CheckEmbeddings(const Embedder& embedder, std::stop_token stop) {
  const std::vector<std::string> texts = {"Hello."};
  const auto vectors = co_await embedder.Embed(Embedder::Role::kQuery, texts, std::move(stop));
  co_return vectors.ok()
      ? MakeCheck("embeddings", v1::VERDICT_OK, Plural(vectors->front().size(), "dimension"))
      : MakeCheck("embeddings", v1::VERDICT_WARNING, MessageOf(vectors.status()),
                  "Check search.embeddings. Until it answers, skills are ranked by words alone");
}

}  // namespace

Task<std::vector<v1::Check>> PeerChecks::CheckModels(std::stop_token stop) const {
  std::vector<v1::Check> checks(peers_.models.size());
  const auto fill = [&](const std::string& name, v1::Check& check) -> Task<> {
    check = co_await CheckModel(name, stop);
  };
  std::vector<Task<>> tasks;
  tasks.reserve(checks.size());
  for (const auto& [name, model] : peers_.models) tasks.push_back(fill(name, checks[tasks.size()]));
  co_await WhenAll(std::move(tasks));
  if (const Embedder* embedder = peers_.search->embedder())
    checks.push_back(co_await CheckEmbeddings(*embedder, stop));
  co_return checks;
}

Task<v1::Check> PeerChecks::CheckModel(const std::string& name, std::stop_token stop) const {
  v1::ModelConfig config = config_.models().at(name);
  config.set_max_retries(0);
  *config.mutable_request_timeout() = ToProto(absl::Seconds(30));
  const std::shared_ptr<const Model> model = MakeHttpModel(name, config, http_).value();
  const ModelRequest request{.system_prompt = "Answer in one word.",
                             .messages = {UserMessage(0, "Say OK.")}};
  const ModelObserver observer{.on_text = [](std::string_view) {}};
  const StatusOr<v1::AssistantMessage> reply = co_await model->Complete(request, observer, stop);
  if (!reply.ok()) {
    co_return MakeCheck("model " + name, v1::VERDICT_FAILED, MessageOf(reply.status()),
                        ModelRemedy(name, reply.status()));
  }
  const absl::Duration latency = absl::Ceil(FromProto(reply->latency()), absl::Milliseconds(1));
  co_return MakeCheck(
      "model " + name, v1::VERDICT_OK,
      fmt::format("{} answers in {}", config.model(), absl::FormatDuration(latency)));
}

Task<std::vector<v1::Check>> PeerChecks::CheckServices(const Caller& caller,
                                                       std::stop_token stop) const {
  std::vector<v1::Check> checks;
  if (peers_.registry_client) {
    const CallOptions options = peers_.tokens->For(caller, kRegistryName, stop);
    const auto index = co_await peers_.registry_client->GetIndex(
        options, caller.tenant, std::string(kSystemNamespace), nullptr);
    checks.push_back(ServiceCheck("registry", index.status()));
  }
  if (peers_.sandbox) {
    const CallOptions options = peers_.tokens->For(caller, kSandboxName, stop);
    v1::Command command;
    command.add_argv("true");
    MemoryHost host;
    const auto executed = co_await peers_.sandbox->Execute(options, command, host);
    checks.push_back(ServiceCheck("sandbox", executed.status()));
  }
  co_return checks;
}

}  // namespace deft::agent
