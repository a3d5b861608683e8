#pragma once

#include <set>
#include <string>

#include "agent_service/loop/model.h"
#include "agent_service/loop/run.h"

namespace deft::agent {

// One agent's calls to its model in one run. It records all that it takes to build each request
// again.
class ModelCalls {
 public:
  ModelCalls(const Model& model, Run& run) : model_(model), run_(run) {}

  // Adds the conversation to `request`, and sends it. The caller records the reply, and this
  // records a failure.
  Task<StatusOr<v1::AssistantMessage>> Complete(ModelRequest& request);

 private:
  Task<Status> RecordPromptIfChanged(const ModelRequest& request);
  Task<Status> AttachImages(ModelRequest& request);
  Task<Status> Keep(Holder holder, const Digest& digest, const std::string& blob);

  const Model& model_;
  Run& run_;
  decltype(ModelRequest::images) images_;
  const std::shared_ptr<EncodedMessages> encoded_ = std::make_shared<EncodedMessages>();
  std::set<Digest> kept_;
};

}  // namespace deft::agent
