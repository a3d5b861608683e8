#include "common/async/single_flight.h"

#include <optional>

#include "common/async/workers.h"
#include "tests/support/testing.h"

namespace deft {
namespace {

// Has 50 Tasks want one value. Making it fails the first `failures` times.
struct Crowd {
  Task<StatusOr<int>> Make() {
    const int attempt = ++attempts;
    co_await Sleep(absl::Milliseconds(1), {});
    if (attempt <= failures) co_return Unavailable("not yet");
    co_return *(cache = attempt);
  }

  Task<> Want() {
    const auto got =
        co_await flights.Get("key", [this] { return cache; }, [this] { return Make(); }, {});
    served += got.ok() ? 1 : 0;
  }

  Task<int> Rush() {
    std::vector<Task<>> tasks(50);
    for (Task<>& task : tasks) task = Want();
    co_await WhenAll(std::move(tasks));
    co_return served;
  }

  int failures = 0;
  int attempts = 0;
  int served = 0;
  std::optional<int> cache;
  SingleFlight flights;
};

TEST(SingleFlightTest, OneMakesItForAllAndAFailureIsItsOwn) {
  constexpr struct {
    int failures;
    int attempts;
    int served;
  } kCases[] = {{0, 1, 50}, {1, 2, 49}, {1'000, 50, 0}};
  for (const auto& [failures, attempts, served] : kCases) {
    Crowd crowd{failures};
    EXPECT_EQ(Workers(1).BlockOn(crowd.Rush()), served);
    EXPECT_EQ(crowd.attempts, attempts);
  }
}

}  // namespace
}  // namespace deft
