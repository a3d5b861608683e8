// Coroutines, on Boost.Asio.
//
// Each RPC and each run is a Task on a strand of its own, so what it owns needs no lock, even among
// the tasks that it starts with WhenAll. A Task never blocks its thread: it waits with co_await,
// and hands disk work to Workers::Run. A Task starts when it is awaited, and may keep references to
// its arguments until it ends. It is asked to stop through a std::stop_token.
#pragma once

#include <stop_token>
#include <utility>
#include <vector>

#include <absl/time/time.h>
#include <boost/asio/awaitable.hpp>

namespace deft {

template <typename T = void>
using Task = boost::asio::awaitable<T>;

using Executor = boost::asio::any_io_executor;

// Runs the tasks side by side on the caller's strand, and ends when all of them have.
Task<> WhenAll(std::vector<Task<>> tasks);

// Returns early once a stop is requested.
Task<> Sleep(absl::Duration duration, std::stop_token stop);

}  // namespace deft
