// How a version that the registry describes is named to people, and in requests.
#pragma once

#include <string>

#include <fmt/format.h>

#include "common/config/config_file.h"
#include "deft/v1/registry.pb.h"

namespace deft {

// "team/pdf@1.2.0".
inline std::string NameOf(const v1::SkillVersion& version) {
  return fmt::format("{}/{}@{}", version.namespace_(), version.name(), version.version());
}

// "pending", "released", "rejected" or "revoked".
inline std::string StateOf(const v1::SkillVersion& version) { return ConfigName(version.state()); }

inline v1::VersionId IdOf(const v1::SkillVersion& version) {
  v1::VersionId id;
  id.set_namespace_(version.namespace_());
  id.set_name(version.name());
  id.set_version(version.version());
  return id;
}

}  // namespace deft
