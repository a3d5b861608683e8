#include "common/base/status.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace deft {

std::string MessageOf(const Status& status) { return std::string(status.message()); }

Status Annotate(const Status& status, std::string_view context) {
  if (status.ok()) return status;
  Status annotated(status.code(), fmt::format("{}: {}", context, MessageOf(status)));
  status.ForEachPayload(
      [&](absl::string_view mark, const absl::Cord& value) { annotated.SetPayload(mark, value); });
  return annotated;
}

Status ErrnoStatus(std::string_view context) {
  const int error = errno;
  return {absl::ErrnoToStatusCode(error),
          fmt::format("{}: {}", context, std::generic_category().message(error))};
}

void Crash(std::string_view reason, std::source_location where) {
  fmt::print(stderr, "{}:{}: {}\n", where.file_name(), where.line(), reason);
  std::abort();
}

}  // namespace deft
