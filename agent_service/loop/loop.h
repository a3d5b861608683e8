#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "agent_service/loop/middleware.h"

namespace deft::agent {

// All that the loop knows. Everything else that an agent does is middleware.
struct Agent {
  std::string instructions;
  std::shared_ptr<const Model> model;
  std::vector<std::shared_ptr<const Tool>> tools;
  std::vector<MiddlewareFactory> middleware;
  uint32_t max_steps = 0;
};

// Calls the model, and the tools that it asks for, until it answers without asking. Records
// everything but the end of the run.
Task<Status> RunLoop(const Agent& agent, Run& run);

// The events that end a run with `outcome`: an error result for each call that has none, so that
// the thread can go on, and then RunFinished.
std::vector<v1::Event> ClosingEvents(const Conversation& conversation, const Status& outcome);

}  // namespace deft::agent
