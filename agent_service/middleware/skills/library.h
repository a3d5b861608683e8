#pragma once

#include <memory>
#include <vector>

#include "agent_service/middleware/skills/catalog.h"
#include "agent_service/middleware/skills/disclosure.h"
#include "agent_service/middleware/skills/registry_view.h"
#include "common/base/host_file.h"
#include "common/base/lru_cache.h"
#include "deft/v1/config.pb.h"

namespace deft::agent {

struct ListedCatalog {
  Catalog catalog;
  Listing listing;
};

// One agent's ordered sources. Thread-safe.
class SkillLibrary {
 public:
  // A relative "dir:" starts at `config_folder`. `registry` is null if the service has none.
  //
  // INVALID_ARGUMENT: a source is malformed, is unsigned without leave, or needs the registry.
  static StatusOr<std::shared_ptr<const SkillLibrary>> Create(const v1::AgentConfig& config,
                                                              const fs::path& config_folder,
                                                              RegistryView* registry);

  RegistryView* registry() const { return registry_; }

  // The skills as they are now. While no source changes, runs get the same catalogue, at a cost
  // that does not depend on its size.
  Task<StatusOr<std::shared_ptr<const ListedCatalog>>> Load(Run& run) const;

 private:
  struct Source {
    v1::SkillSourceConfig config;
    std::unique_ptr<const SkillSource> loader;
  };

  std::vector<Source> sources_;
  size_t token_budget_ = 0;
  RegistryView* registry_ = nullptr;
  mutable LruCache<std::shared_ptr<const ListedCatalog>> latest_by_tenant_{1'024};
};

}  // namespace deft::agent
