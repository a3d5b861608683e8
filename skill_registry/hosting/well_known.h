// Agent Skills Discovery 0.2.0: what is under /.well-known/agent-skills/.
#pragma once

#include <string>

#include "common/base/limits.h"
#include "common/base/lru_cache.h"
#include "skill_registry/store/namespace.h"

namespace deft::registry {

struct Document {
  std::string media_type;
  std::string content;
};

// Thread-safe.
class WellKnown {
 public:
  // `path` is "index.json", or a `url` from it. Each of those names a version, so it goes on
  // matching its digest after a later release.
  //
  // NOT_FOUND: it is neither, or that version has been revoked.
  StatusOr<Document> Get(const NamespaceReader& space, const std::string& path);

 private:
  StatusOr<Document> Index(const NamespaceReader& space);
  StatusOr<std::string> DigestOfArtifact(const NamespaceReader& space,
                                         const v1::SkillVersion& version);

  // By the tenant and the skill's digest.
  LruCache<std::string> archive_digests_{kCachedSkills};
};

}  // namespace deft::registry
