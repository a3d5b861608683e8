#include "common/async/notifier.h"

#include <memory>
#include <utility>

#include <boost/asio/post.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "common/base/status.h"

namespace deft {

namespace asio = boost::asio;

void Notifier::Notify() {
  std::function<void()> resume;
  {
    const MutexLock lock(mutex_);
    resume = std::exchange(resume_, nullptr);
    pending_ = resume == nullptr;
  }
  // The waiter may destroy this object as soon as it resumes.
  if (resume) resume();
}

Task<> Notifier::Wait() {
  const auto suspend = [this]<typename Handler>(Handler handler) {
    const MutexLock lock(mutex_);
    CHECK(resume_ == nullptr);
    if (std::exchange(pending_, false)) {
      asio::post(std::move(handler));
      return;
    }
    resume_ = [held = std::make_shared<Handler>(std::move(handler))] {
      asio::post(std::move(*held));
    };
  };
  return asio::async_initiate<const asio::use_awaitable_t<>&, void()>(suspend, asio::use_awaitable);
}

}  // namespace deft
