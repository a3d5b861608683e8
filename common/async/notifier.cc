#include "common/async/notifier.h"

#include <memory>
#include <utility>

#include <boost/asio/post.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "common/async/handover.h"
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
      Handover::Resume(std::move(*held));
    };
  };
  return asio::async_initiate<const asio::use_awaitable_t<>&, void()>(suspend, asio::use_awaitable);
}

void Latch::Open() {
  const MutexLock lock(mutex_);
  is_open_ = true;
  for (const auto& waiter : std::exchange(waiters_, {})) waiter->Notify();
}

Task<bool> Latch::Wait(std::stop_token stop) {
  const auto waiter = std::make_shared<Notifier>();
  if (IsOpenOrEnlist(waiter)) co_return true;
  const std::stop_callback on_stop(stop, [waiter] { waiter->Notify(); });
  co_await waiter->Wait();
  co_return !stop.stop_requested();
}

bool Latch::IsOpenOrEnlist(const std::shared_ptr<Notifier>& waiter) {
  const MutexLock lock(mutex_);
  if (!is_open_) waiters_.push_back(waiter);
  return is_open_;
}

}  // namespace deft
