#pragma once

#include <mutex>
#include <shared_mutex>
#include <utility>

#include <boost/asio/post.hpp>

namespace deft {

// A Task that another thread resumes can run to its end, and its Workers be destroyed, while that
// thread is still inside asio::post and holds the Task's strand. So Workers wait for such threads.
class Handover {
 public:
  template <typename Handler>
  static void Resume(Handler handler) {
    const std::shared_lock lock(in_progress());
    boost::asio::post(std::move(handler));
  }

  static void AwaitAll() { const std::unique_lock lock(in_progress()); }

 private:
  static std::shared_mutex& in_progress() {
    static std::shared_mutex mutex;
    return mutex;
  }
};

}  // namespace deft
