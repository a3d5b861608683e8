#include "agent_service/models/event_stream.h"

#include <utility>

#include "common/base/limits.h"
#include "common/base/text.h"

namespace deft::agent {
namespace {

constexpr size_t kMaxEventBytes = 8 * kMiB;

}  // namespace

StatusOr<std::vector<std::string>> EventStreamParser::Add(std::string_view bytes) {
  std::vector<std::string> events;
  while (!bytes.empty()) {
    if (std::exchange(after_carriage_return_, false) && bytes.front() == '\n')
      bytes.remove_prefix(1);
    const size_t end = bytes.find_first_of("\r\n");
    line_ += bytes.substr(0, end);
    if (line_.size() + data_.size() > kMaxEventBytes) {
      return ResourceExhausted("an event of its stream is over the limit of 8 MiB");
    }
    if (end == std::string_view::npos) break;
    after_carriage_return_ = bytes[end] == '\r';
    bytes.remove_prefix(end + 1);
    EndLine(events);
  }
  return events;
}

void EventStreamParser::EndLine(std::vector<std::string>& events) {
  std::string_view line = line_;
  if (std::exchange(at_start_, false)) line = WithoutByteOrderMark(line);
  if (line.empty() && !data_.empty()) {
    data_.pop_back();
    events.push_back(std::exchange(data_, {}));
  } else if (line.starts_with("data:")) {
    line.remove_prefix(line.starts_with("data: ") ? 6 : 5);
    data_.append(line).push_back('\n');
  } else if (line == "data") {
    data_.push_back('\n');
  }
  line_.clear();
}

}  // namespace deft::agent
