#pragma once

#include <memory>
#include <string_view>

#include "agent_service/mcp/server.h"

namespace deft::agent {

// A tool as `server` describes it. Its name is made one that every provider takes.
std::shared_ptr<const Tool> MakeMcpTool(McpServer& server, std::string_view server_name,
                                        std::string_view prefix,
                                        std::shared_ptr<const json::value> described);

}  // namespace deft::agent
