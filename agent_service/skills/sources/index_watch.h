#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "agent_service/loop/service_tokens.h"
#include "common/async/workers.h"
#include "common/base/mutex.h"
#include "common/clients/registry_client.h"

namespace deft::agent {

// Tells runs of each new index of the namespaces that they use. All the runs of a tenant share one
// waiting call for each namespace, which lasts only as long as they do. Thread-safe.
class IndexWatch {
 public:
  using IndexPtr = std::shared_ptr<const FetchedIndex>;

  // Called on any thread, with a lock held, so it must only pass the news on.
  using Listener = std::function<void(const IndexPtr&)>;

  // Listening ends when it is destroyed.
  using Subscription = std::shared_ptr<void>;

  IndexWatch(const RegistryClient& client, const ServiceTokens& tokens, Workers& tasks)
      : client_(client), tokens_(tokens), tasks_(tasks) {}

  // `known` is the index that the caller holds, if any.
  Subscription Subscribe(const Caller& caller, const std::string& namespace_name, IndexPtr known,
                         Listener listener);

 private:
  struct Subscriber {
    Caller caller;
    Listener listener;
  };

  struct Channel {
    std::string namespace_name;
    IndexPtr latest;
    std::map<uint64_t, Subscriber> subscribers;
    std::stop_source stop;
  };

  Task<> Follow(std::shared_ptr<Channel> channel);

  const RegistryClient& client_;
  const ServiceTokens& tokens_;
  Workers& tasks_;
  Mutex mutex_;  // It guards each channel too.
  std::map<std::string, std::shared_ptr<Channel>> channels_ ABSL_GUARDED_BY(mutex_);
  uint64_t last_id_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace deft::agent
