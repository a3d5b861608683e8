#pragma once

#include <string>

#include "agent_service/loop/run.h"
#include "common/clients/sandbox_client.h"

namespace deft::agent {

struct CommandOutput {
  std::string out;
  std::string err;
};

// What the model is told of a command. `refusal` is why its changes were not saved, or OK.
Task<std::string> DescribeCommand(Run& run, const v1::Command& command,
                                  const ExecutedCommand& executed, const CommandOutput& output,
                                  const Status& refusal);

}  // namespace deft::agent
