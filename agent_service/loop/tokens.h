// How many tokens a model will see in a message, without its tokenizer.
#pragma once

#include <cstddef>

#include "common/base/token_count.h"
#include "deft/v1/events.pb.h"

namespace deft::agent {

using deft::EstimateTokens;

// Of a user message, an assistant message or a tool result.
size_t EstimateTokens(const v1::Event& message);
size_t EstimateTokens(const v1::AssistantMessage& reply);

}  // namespace deft::agent
