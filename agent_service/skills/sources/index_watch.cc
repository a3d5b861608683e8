#include "agent_service/skills/sources/index_watch.h"

#include <iterator>
#include <utility>

#include "common/auth/token.h"

namespace deft::agent {
namespace {

// Before each call. A run that is shorter than this costs the registry none.
constexpr absl::Duration kPause = absl::Milliseconds(100);
constexpr absl::Duration kWait = absl::Seconds(30);

}  // namespace

IndexWatch::Subscription IndexWatch::Subscribe(const Caller& caller,
                                               const std::string& namespace_name, IndexPtr known,
                                               Listener listener) {
  const std::string key = fmt::format("{}\n{}", caller.tenant, namespace_name);
  const MutexLock lock(mutex_);
  std::shared_ptr<Channel>& channel = channels_[key];
  if (channel == nullptr) {
    channel = std::make_shared<Channel>(Channel{namespace_name, std::move(known)});
    tasks_.Spawn([this, channel] { return Follow(channel); });
  } else if (channel->latest &&
             (!known || channel->latest->index.position() > known->index.position())) {
    listener(channel->latest);
  }
  const uint64_t id = ++last_id_;
  channel->subscribers[id] = {caller, std::move(listener)};
  return {nullptr, [this, key, id, channel](void*) {
            {
              const MutexLock again(mutex_);
              channel->subscribers.erase(id);
              if (!channel->subscribers.empty()) return;
              channels_.erase(key);
            }
            channel->stop.request_stop();
          }};
}

Task<> IndexWatch::Follow(std::shared_ptr<Channel> channel) {
  for (size_t turn = 0;; ++turn) {
    co_await Sleep(kPause, channel->stop.get_token());
    Caller caller;
    IndexPtr known;
    {
      const MutexLock lock(mutex_);
      if (channel->subscribers.empty()) break;
      // They take turns, so that one who may no longer read does not leave the rest in the dark.
      caller = std::next(channel->subscribers.begin(),
                         static_cast<ptrdiff_t>(turn % channel->subscribers.size()))
                   ->second.caller;
      known = channel->latest;
    }
    const CallOptions options = tokens_.For(caller, kRegistryName, channel->stop.get_token());
    const auto fetched =
        co_await client_.GetIndex(options, caller.tenant, channel->namespace_name, known, kWait);
    // A run hears of an outage from RegistryView::Index, which also ends it when its index expires.
    if (!fetched.ok() || *fetched == known) continue;
    const MutexLock lock(mutex_);
    channel->latest = *fetched;
    for (const auto& [id, subscriber] : channel->subscribers) subscriber.listener(*fetched);
  }
}

}  // namespace deft::agent
