#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "agent_service/loop/model.h"

namespace deft::agent {

// Has `model` summarise `messages`, and adds what that used to `event`. It is sent about
// `piece_tokens` at a time, each piece with its summary of those before, and half as much
// each time that it refuses one as too long.
Task<StatusOr<std::string>> WriteSummary(Run& run, const Model& model,
                                         std::span<const EventPtr> messages, size_t piece_tokens,
                                         v1::ContextSummarized& event);

}  // namespace deft::agent
