// MCP's Skills extension, io.modelcontextprotocol/skills, and the resources beneath it.
#pragma once

#include <string_view>

#include "common/base/json.h"
#include "skill_registry/store/namespace.h"

namespace deft::registry {

json::object McpCapabilities();

// The result of one method, without the members that every result has. A file's URI is
// "skill://NAMESPACE/NAME/PATH", and is of the skill's latest version.
//
// UNIMPLEMENTED: there is no such method.
// NOT_FOUND, INVALID_ARGUMENT, FAILED_PRECONDITION: `params` names nothing that is served.
StatusOr<json::object> CallSkillsMethod(const NamespaceReader& space, std::string_view method,
                                        const json::value& params);

}  // namespace deft::registry
