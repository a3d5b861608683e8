#include "agent_service/loop/model.h"

#include <utility>

namespace deft::agent {

ModelObserver ObserverFor(Run& run, bool streams) {
  const auto show = [&run, streams](std::string_view text) {
    if (streams) run.StreamText(text);
  };
  const auto record = [&run](v1::ModelRetried retried) {
    v1::Event event;
    *event.mutable_model_retried() = std::move(retried);
    return run.Record(std::move(event));
  };
  return {show, record};
}

}  // namespace deft::agent
