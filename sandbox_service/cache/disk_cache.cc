#include "sandbox_service/cache/disk_cache.h"

#include "common/base/log.h"

namespace deft::sandbox {

DiskCache::Partition DiskCache::For(const Caller& caller) {
  return {*this, fmt::format("{}\n{}\n", caller.tenant,
                             caller.via_agent      ? "agent"
                             : caller.via_registry ? "registry"
                                                   : "user:" + caller.user)};
}

void DiskCache::Partition::Discard(const std::string& key) const {
  Log(LogLevel::kWarning, "the cache's copy of {} is damaged, and will be made again", key);
  cache_.items_.Erase(name_ + key);
}

}  // namespace deft::sandbox
