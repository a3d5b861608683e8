#include "agent_service/loop/feed.h"

#include <utility>

namespace deft::agent {
namespace {

constexpr size_t kMaxQueuedUpdates = 4096;

}  // namespace

void Subscription::Push(const Update& update) {
  {
    const MutexLock lock(mutex_);
    if (std::holds_alternative<FellBehind>(update) && !queue_.empty() &&
        std::holds_alternative<FellBehind>(queue_.back())) {
      return;
    }
    if (queue_.size() == kMaxQueuedUpdates) queue_ = {FellBehind()};
    queue_.push_back(update);
  }
  pushed_.Notify();
}

Task<std::vector<Update>> Subscription::Take(std::stop_token stop) {
  const std::stop_callback on_stop(stop, [this] { pushed_.Notify(); });
  const auto take = [this] {
    const MutexLock lock(mutex_);
    return std::exchange(queue_, {});
  };
  while (true) {
    std::vector<Update> updates = take();
    if (!updates.empty() || stop.stop_requested()) co_return updates;
    co_await pushed_.Wait();
  }
}

std::shared_ptr<Subscription> Feed::Subscribe(const ThreadKey& thread) {
  const MutexLock lock(mutex_);
  const auto entry = subscriptions_.emplace(thread, new Subscription);
  return {entry->second, [this, entry](const Subscription* subscription) {
            const MutexLock unsubscribing(mutex_);
            subscriptions_.erase(entry);
            delete subscription;
          }};
}

void Feed::Publish(const ThreadKey& thread, const Update& update) {
  const MutexLock lock(mutex_);
  for (auto [entry, end] = subscriptions_.equal_range(thread); entry != end; ++entry) {
    entry->second->Push(update);
  }
}

void Feed::PublishToAll(const Update& update) {
  const MutexLock lock(mutex_);
  for (const auto& [thread, subscription] : subscriptions_) subscription->Push(update);
}

std::set<ThreadKey> Feed::WatchedThreads() {
  std::set<ThreadKey> threads;
  const MutexLock lock(mutex_);
  for (const auto& [thread, subscription] : subscriptions_) threads.insert(threads.end(), thread);
  return threads;
}

}  // namespace deft::agent
