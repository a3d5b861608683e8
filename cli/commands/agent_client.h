#pragma once

#include <string>

#include "cli/client.h"
#include "deft/v1/agent.grpc.pb.h"

namespace deft::cli {

using AgentClient = Client<v1::AgentService>;

inline StatusOr<AgentClient> ConnectToAgent() {
  return AgentClient::Connect(&v1::ClientConfig::agent);
}

// Stores the file `local`, or standard input for "-", at `path`. A `path` that is empty, a mount,
// or ends in a slash is a folder, in which the file keeps its name.
StatusOr<v1::FileEntry> UploadFile(const AgentClient& agent, const std::string& thread,
                                   const std::string& local, const std::string& path);

}  // namespace deft::cli
