#pragma once

#include <string>
#include <string_view>

#include "agent_service/loop/model.h"
#include "deft/v1/config.pb.h"

namespace deft::agent {

// The body of a streaming Chat Completions request to the model configured as `name`. It differs
// from the last step's only at its end, unless the prompt or the tools have changed.
std::string EncodeOpenAiRequest(std::string_view name, const v1::ModelConfig& config,
                                const ModelRequest& request);

}  // namespace deft::agent
