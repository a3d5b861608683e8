#include "agent_service/loop/model_calls.h"

#include <utility>

#include <absl/strings/escaping.h>
#include <absl/time/clock.h>

#include "common/base/proto.h"
#include "common/base/text.h"

namespace deft::agent {

Task<StatusOr<v1::AssistantMessage>> ModelCalls::Complete(ModelRequest& request) {
  CO_RETURN_IF_ERROR(co_await RecordPromptIfChanged(request));
  request.TakeMessages(run_.conversation());
  request.encoded = encoded_;
  v1::Event event;
  v1::ModelFailed& failed = *event.mutable_model_failed();
  v1::SentRequest& sent = *failed.mutable_request();
  sent.set_after_sequence(run_.history().last_sequence());
  CO_RETURN_IF_ERROR(co_await AttachImages(request));

  std::string last_settings;
  ModelObserver observer = ObserverFor(run_, true);
  observer.on_request = [&](const std::string& model, const std::string& settings,
                            std::string_view body) {
    failed.set_model(model);
    last_settings = settings;
    sent.set_digest(Digest::Of(body).text());
    sent.set_size(body.size());
  };
  const absl::Time start = absl::Now();
  StatusOr<v1::AssistantMessage> reply = co_await model_.Complete(request, observer, run_.stop());
  const Digest settings = Digest::Of(last_settings);
  sent.set_settings_digest(settings.text());
  CO_RETURN_IF_ERROR(
      co_await Keep(Holder::OfTenant(run_.caller().tenant), settings, last_settings));
  if (reply.ok()) {
    *reply->mutable_request() = std::move(sent);
  } else {
    failed.set_cause(ToValidUtf8(MessageOf(reply.status())));
    *failed.mutable_latency() = ToProto(absl::Now() - start);
    CO_RETURN_IF_ERROR(co_await run_.Record(std::move(event)));
  }
  co_return reply;
}

Task<Status> ModelCalls::RecordPromptIfChanged(const ModelRequest& request) {
  v1::Event event;
  v1::PromptChanged& prompt = *event.mutable_prompt_changed();
  storage::v1::ToolsRecord shown;
  for (const auto& tool : request.tools) {
    prompt.add_tools(tool->spec().name);
    auto& entry = *shown.add_tools();
    entry.set_name(tool->spec().name);
    entry.set_description(tool->spec().description);
    entry.set_parameters(tool->spec().parameters);
  }
  const std::string tools = shown.SerializeAsString();
  const Digest prompt_digest = Digest::Of(request.system_prompt);
  const Digest tools_digest = Digest::Of(tools);
  prompt.set_system_prompt_digest(prompt_digest.text());
  prompt.set_tools_digest(tools_digest.text());
  if (request.personal_from != std::string::npos) prompt.set_personal_from(request.personal_from);
  if (prompt.SerializeAsString() ==
      run_.conversation().Latest(v1::Event::kPromptChanged).prompt_changed().SerializeAsString()) {
    co_return OkStatus();
  }
  CO_RETURN_IF_ERROR(
      co_await Keep(Holder::Of(run_.thread()), prompt_digest, request.system_prompt));
  CO_RETURN_IF_ERROR(co_await Keep(Holder::Of(run_.thread()), tools_digest, tools));
  co_return co_await run_.Record(std::move(event));
}

Task<Status> ModelCalls::AttachImages(ModelRequest& request) {
  for (const EventPtr& message : request.messages) {
    for (const v1::Image& image : message->tool_result().images()) {
      auto& encoded = request.images[image.digest()];
      if (encoded == nullptr) encoded = images_[image.digest()];
      if (encoded != nullptr) continue;
      CO_ASSIGN_OR_RETURN(const std::string bytes, co_await run_.bulk().Run([&] {
        return run_.files().Content(image.digest());
      }));
      encoded = std::make_shared<const std::string>(absl::Base64Escape(bytes));
    }
  }
  images_ = request.images;
  co_return OkStatus();
}

Task<Status> ModelCalls::Keep(Holder holder, const Digest& digest, const std::string& blob) {
  if (!kept_.insert(digest).second) co_return OkStatus();
  co_return co_await run_.disk().Run([&] { return run_.store().PutBlob(holder, digest, blob); });
}

}  // namespace deft::agent
