// Carries a run's progress, as it happens, to whoever is watching its thread.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "agent_service/loop/conversation.h"
#include "agent_service/store/store.h"
#include "common/async/notifier.h"
#include "common/base/mutex.h"

namespace deft::agent {

struct Delta {
  uint64_t after_sequence = 0;  // The event that it follows.
  std::string text;
};

// The watcher may have missed updates, and should look in the store.
struct FellBehind {};

// The run will not end in the log, or not soon. An empty ID stands for every run.
struct NoEnd {
  std::string run_id;
  Status cause;
};

using Update = std::variant<EventPtr, Delta, FellBehind, NoEnd>;

// One watcher's queue. It is bounded, so a slow watcher never holds up a run or fills the memory.
class Subscription {
 public:
  // Thread-safe.
  void Push(const Update& update);

  // Waits for updates, and takes them all. Empty if a stop is requested first.
  Task<std::vector<Update>> Take(std::stop_token stop);

 private:
  Mutex mutex_;
  std::vector<Update> queue_ ABSL_GUARDED_BY(mutex_);
  Notifier pushed_;
};

// Thread-safe.
class Feed {
 public:
  // The subscription gets every later update of the thread, until it is released.
  std::shared_ptr<Subscription> Subscribe(const ThreadKey& thread);

  void Publish(const ThreadKey& thread, const Update& update);
  void PublishToAll(const Update& update);

  std::set<ThreadKey> WatchedThreads();

 private:
  Mutex mutex_;
  std::multimap<ThreadKey, Subscription*> subscriptions_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace deft::agent
