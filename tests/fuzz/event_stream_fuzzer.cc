// An input is read twice: as a text/event-stream, and as the data of one event.
#include <string>
#include <vector>

#include "agent_service/models/event_stream.h"
#include "tests/fuzz/fuzz.h"

namespace deft::agent {
namespace {

using Events = std::vector<std::string>;

Events Parse(const std::vector<std::string_view>& pieces) {
  EventStreamParser parser;
  Events events;
  for (const std::string_view piece : pieces) {
    const StatusOr<Events> more = parser.Add(piece);
    CHECK(more.ok());
    events.insert(events.end(), more->begin(), more->end());
  }
  return events;
}

std::string WithLineFeeds(std::string_view text) {
  return ReplaceAll(ReplaceAll(text, "\r\n", "\n"), "\r", "\n");
}

// The steps of WHATWG HTML's "Interpreting an event stream", on a whole stream at once.
Events ByTheStandard(std::string_view stream) {
  if (stream.starts_with(kByteOrderMark)) stream.remove_prefix(kByteOrderMark.size());
  const std::string text = WithLineFeeds(stream);
  std::vector<std::string_view> lines = Split(text, '\n');
  lines.pop_back();  // It has not ended.

  Events events;
  std::vector<std::string_view> data;
  for (const std::string_view line : lines) {
    const std::string_view field = line.substr(0, line.find(':'));
    if (field == "data") {
      const std::string_view value = line == field ? "" : line.substr(field.size() + 1);
      data.push_back(value.substr(value.starts_with(' ') ? 1 : 0));
    } else if (line.empty() && !data.empty()) {
      events.push_back(Join(data, "\n"));
      data.clear();
    }
  }
  return events;
}

void CheckEventStream(std::string_view input) {
  const Events events = Parse({input});
  CHECK(events == ByTheStandard(input));
  CHECK(events == Parse(Cut(input)));

  const std::string data = WithLineFeeds(input);
  const std::string sent = fmt::format("data: {}\n\n", ReplaceAll(data, "\n", "\r\ndata: "));
  CHECK(Parse(Cut(sent)) == Events{data});
}

}  // namespace
}  // namespace deft::agent

DEFT_FUZZ(deft::agent::CheckEventStream)
