#include "agent_service/loop/model.h"

#include <algorithm>
#include <utility>

namespace deft::agent {

void ModelRequest::TakeMessages(const Conversation& conversation) {
  messages = conversation.messages();
  unchanged_since = std::max({conversation.Latest(v1::Event::kPromptChanged).sequence(),
                              conversation.Latest(v1::Event::kContextSummarized).sequence(),
                              conversation.Latest(v1::Event::kSkillRevoked).sequence()});
}

ModelObserver ObserverFor(Run& run, bool streams) {
  const auto show = [&run, streams](std::string_view text) {
    if (streams) run.StreamText(text);
  };
  const auto record = [&run](v1::ModelRetried retried) {
    v1::Event event;
    *event.mutable_model_retried() = std::move(retried);
    return run.Record(std::move(event));
  };
  return {.on_text = show,
          .on_retry = record,
          .thread_id = run.thread().id,
          .traceparent = run.traceparent()};
}

}  // namespace deft::agent
