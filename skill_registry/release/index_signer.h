#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include <absl/time/time.h>

#include "common/base/lru_cache.h"
#include "common/base/status.h"
#include "common/crypto/keys.h"
#include "skill_registry/store/skill_store.h"

namespace deft::registry {

struct SignedIndex {
  v1::Envelope envelope;
  std::string etag;
  uint64_t sequence = 0;
  absl::Time renew_time;
};

// Signs a namespace's index when it is asked for, not when it changes, so that publishing costs the
// same in a namespace of any size. Thread-safe.
class IndexSigner {
 public:
  IndexSigner(const SkillStore& store, SigningKey key, absl::Duration lifetime)
      : store_(store), key_(std::move(key)), lifetime_(lifetime) {}

  // Holds every change committed before the call, and has at least half of its lifetime left.
  StatusOr<std::shared_ptr<const SignedIndex>> Current(const NamespaceId& id, absl::Time now);

 private:
  const SkillStore& store_;
  const SigningKey key_;
  const absl::Duration lifetime_;
  LruCache<std::shared_ptr<const SignedIndex>> signed_{1024};
};

}  // namespace deft::registry
