#include "common/async/task.h"

#include <exception>
#include <memory>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/this_coro.hpp>

#include "common/async/notifier.h"

namespace deft {

namespace asio = boost::asio;

Task<> WhenAll(std::vector<Task<>> tasks) {
  const Executor strand = co_await asio::this_coro::executor;
  size_t running = tasks.size();
  Notifier finished;
  for (Task<>& task : tasks) {
    asio::co_spawn(strand, std::move(task), [&](const std::exception_ptr& bug) {
      if (bug) std::rethrow_exception(bug);
      --running;
      finished.Notify();
    });
  }
  while (running > 0) co_await finished.Wait();
}

Task<> Sleep(absl::Duration duration, std::stop_token stop) {
  const auto wake = std::make_shared<Notifier>();
  asio::steady_timer timer(co_await asio::this_coro::executor, absl::ToChronoNanoseconds(duration));
  timer.async_wait([wake](boost::system::error_code) { wake->Notify(); });
  const std::stop_callback on_stop(std::move(stop), [wake] { wake->Notify(); });
  co_await wake->Wait();
}

}  // namespace deft
