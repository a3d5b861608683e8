#pragma once

#include <cstddef>
#include <iterator>
#include <list>
#include <optional>
#include <string>
#include <utility>

#include <absl/container/flat_hash_map.h>

#include "common/base/mutex.h"

namespace deft {

// Keeps the `capacity` most recently used values. Thread-safe.
template <typename Value>
class LruCache {
 public:
  explicit LruCache(size_t capacity) : capacity_(capacity) {}

  std::optional<Value> Find(const std::string& key) {
    const MutexLock lock(mutex_);
    const auto found = index_.find(key);
    if (found == index_.end()) return std::nullopt;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->second;
  }

  void Put(const std::string& key, Value value) {
    Entries evicted;  // Destroyed after the lock is released.
    const MutexLock lock(mutex_);
    if (const auto old = index_.find(key); old != index_.end()) {
      evicted.splice(evicted.end(), entries_, old->second);
    }
    index_[key] = entries_.emplace(entries_.begin(), key, std::move(value));
    if (entries_.size() > capacity_) {
      index_.erase(entries_.back().first);
      evicted.splice(evicted.end(), entries_, std::prev(entries_.end()));
    }
  }

 private:
  using Entries = std::list<std::pair<std::string, Value>>;

  const size_t capacity_;
  Mutex mutex_;
  Entries entries_ ABSL_GUARDED_BY(mutex_);  // The most recently used first.
  absl::flat_hash_map<std::string, typename Entries::iterator> index_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace deft
