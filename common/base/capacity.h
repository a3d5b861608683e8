#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace deft {

// A bounded amount of something, which is refused and never waited for. Thread-safe.
class Capacity {
 public:
  // Gives its amount back when it is destroyed, which must be before the Capacity is.
  using Share = std::shared_ptr<void>;

  explicit Capacity(uint64_t limit) : limit_(limit) {}

  uint64_t limit() const { return limit_; }

  // Null if there is not that much left.
  Share Take(uint64_t amount) {
    uint64_t used = used_.load();
    do {
      if (amount > limit_ - used) return nullptr;
    } while (!used_.compare_exchange_weak(used, used + amount));
    return {this, [amount](Capacity* self) { self->used_ -= amount; }};
  }

 private:
  const uint64_t limit_;
  std::atomic<uint64_t> used_ = 0;
};

}  // namespace deft
