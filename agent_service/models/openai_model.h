#pragma once

#include <memory>
#include <string>

#include "agent_service/loop/model.h"
#include "agent_service/models/http_client.h"
#include "deft/v1/config.pb.h"

namespace deft::agent {

// A model behind OpenAI's Chat Completions API, or a copy of it. Reads its API key now.
//
// INVALID_ARGUMENT: the configuration is incomplete, or the key's variable is not set.
StatusOr<std::shared_ptr<const Model>> MakeOpenAiModel(const std::string& name,
                                                       const v1::ModelConfig& config,
                                                       HttpClient& http);

}  // namespace deft::agent
