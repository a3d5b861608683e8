#include "agent_service/models/event_stream.h"

#include <random>

#include "tests/support/testing.h"

namespace deft::agent {
namespace {

TEST(EventStreamTest, GivesTheSameEventsHoweverTheBytesAreCut) {
  constexpr std::string_view kStream =
      "\xEF\xBB\xBF"
      "data: 账\n\n"
      ": comment\r\n\r\n"
      "event: x\rid: 1\rdata:bare\r\r"
      "data: two\r\ndata:  lines\r\n\r\n"
      "data: a\ndata\ndata: gap\n\n"
      "database: no\n\n"
      "data: unfinished\n";
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): tests repeat exactly.
  for (size_t trial = 0; trial < 300; ++trial) {
    EventStreamParser parser;
    std::vector<std::string> events;
    for (std::string_view rest = kStream; !rest.empty();) {
      const std::string_view piece = rest.substr(0, random() % (trial + 2));
      rest.remove_prefix(piece.size());
      const std::vector<std::string> more = parser.Add(piece).value();
      events.insert(events.end(), more.begin(), more.end());
    }
    ASSERT_THAT(events, testing::ElementsAre("账", "bare", "two\n lines", "a\n\ngap"));
  }
}

TEST(EventStreamTest, AnEndlessLineIsRefused) {
  EventStreamParser parser;
  ASSERT_THAT(parser.Add(std::string(size_t{8} << 20U, 'x')), IsOk());
  EXPECT_THAT(parser.Add("x"), FailsWith(StatusCode::kResourceExhausted, "8 MiB"));
}

}  // namespace
}  // namespace deft::agent
