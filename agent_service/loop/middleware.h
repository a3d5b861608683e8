#pragma once

#include <functional>
#include <memory>

#include "agent_service/loop/model.h"
#include "agent_service/loop/run.h"
#include "agent_service/loop/tool.h"

namespace deft::agent {

// One feature of an agent. Each run has instances of its own, used only on its strand.
//
// An agent lists its middleware outermost first. BeforeRun goes in that order, and AfterRun in
// reverse. An Around hook continues inwards by awaiting `next`, or answers by itself by not doing
// so. A failure of BeforeRun or AroundModelCall ends the run.
class Middleware {
 public:
  using NextModelCall = std::function<Task<StatusOr<v1::AssistantMessage>>()>;
  using NextToolCall = std::function<Task<StatusOr<ToolOutput>>()>;

  virtual ~Middleware() = default;

  virtual Task<Status> BeforeRun(Run& /*run*/) { co_return OkStatus(); }

  // `request` starts afresh at each step. To keep the provider's cache warm, change it in the same
  // way each time unless something has happened.
  virtual Task<StatusOr<v1::AssistantMessage>> AroundModelCall(Run& /*run*/,
                                                               ModelRequest& /*request*/,
                                                               const NextModelCall& next) {
    return next();
  }

  // The calls of one reply are in progress side by side.
  virtual Task<StatusOr<ToolOutput>> AroundToolCall(Run& /*run*/, const v1::ToolCall& /*call*/,
                                                    const NextToolCall& next) {
    return next();
  }

  // Called if BeforeRun succeeded, before RunFinished is recorded.
  virtual Task<> AfterRun(Run& /*run*/, const Status& /*outcome*/) { co_return; }
};

// Built from the configuration at start-up, and so cannot fail. Thread-safe.
using MiddlewareFactory = std::function<std::unique_ptr<Middleware>()>;

}  // namespace deft::agent
