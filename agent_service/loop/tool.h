#pragma once

#include <string>
#include <vector>

#include "agent_service/loop/run.h"
#include "common/async/task.h"
#include "deft/v1/events.pb.h"

namespace deft::agent {

// How a tool is shown to the model.
struct ToolSpec {
  std::string name;
  std::string description;
  std::string parameters;  // A JSON Schema.
};

// What a call comes to. Nothing has happened until the loop commits it, whole.
struct ToolOutput {
  v1::ToolResult result;  // The loop fills in the call's ID, the tool's name and the changes.
  std::vector<FileWrite> writes;
  std::vector<v1::Event> events;  // Recorded after the result.
  // If another writer got to a file first, call again, in place of reporting the conflict.
  bool retry_on_conflict = false;
};

// Thread-safe: one instance serves every run.
class Tool {
 public:
  virtual ~Tool() = default;

  virtual const ToolSpec& spec() const = 0;

  // A failure is the model's to see, and does not end the run.
  virtual Task<StatusOr<ToolOutput>> Call(Run& run, const v1::ToolCall& call) const = 0;
};

}  // namespace deft::agent
