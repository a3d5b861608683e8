#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "common/async/ticker.h"
#include "common/auth/caller.h"
#include "common/base/host_file.h"
#include "common/base/lru_cache.h"

namespace deft::sandbox {

// Something on disk, which is removed when the cache and the last command have let go of it.
class CacheItem {
 public:
  CacheItem() = default;
  CacheItem(const CacheItem&) = delete;
  CacheItem& operator=(const CacheItem&) = delete;
  virtual ~CacheItem() = default;
};

// Every caller's blobs and laid-out skills, within one budget of bytes. Thread-safe.
class DiskCache {
 public:
  // One caller's part of it.
  class Partition {
   public:
    // Differs between any two partitions. Whatever is derived from one's blobs is kept under it.
    const std::string& name() const { return name_; }
    const fs::path& folder() const { return cache_.folder_; }

    // Null if it is not here.
    template <typename Item>
    std::shared_ptr<const Item> Find(const std::string& key) const {
      return std::dynamic_pointer_cast<const Item>(
          cache_.items_.Find(name_ + key).value_or(nullptr));
    }

    void Put(const std::string& key, std::shared_ptr<const CacheItem> item, uint64_t bytes) const {
      cache_.items_.Put(name_ + key, std::move(item), bytes);
    }

    // For an item that has been found damaged.
    void Discard(const std::string& key) const;

   private:
    friend class DiskCache;

    Partition(DiskCache& cache, std::string name) : cache_(cache), name_(std::move(name)) {}

    DiskCache& cache_;
    std::string name_;
  };

  // What is idle for `max_idle` goes, so that a deleted thread's files do not stay here.
  DiskCache(fs::path folder, uint64_t bytes, absl::Duration max_idle)
      : folder_(std::move(folder)),
        items_(bytes),
        expiry_(max_idle / 10, [this, max_idle](std::stop_token) {
          items_.EraseIdle(absl::ToChronoNanoseconds(max_idle));
        }) {}

  // Knowing a digest grants nothing, so callers share nothing: each user has a partition of their
  // own. The exceptions are the other services, which authorise every digest that they name, and
  // have one for each tenant.
  Partition For(const Caller& caller);

 private:
  const fs::path folder_;
  LruCache<std::shared_ptr<const CacheItem>> items_;
  Ticker expiry_;
};

}  // namespace deft::sandbox
