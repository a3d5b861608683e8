#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/base/status.h"

namespace deft::agent {

// Splits a text/event-stream (WHATWG HTML, "Server-sent events") into the data of its events,
// however the bytes are cut. Comments and the other fields are passed over.
class EventStreamParser {
 public:
  // The events that `bytes` complete.
  //
  // RESOURCE_EXHAUSTED: one is over 8 MiB.
  StatusOr<std::vector<std::string>> Add(std::string_view bytes);

 private:
  void EndLine(std::vector<std::string>& events);

  std::string line_;
  std::string data_;
  bool at_start_ = true;
  bool after_carriage_return_ = false;
};

}  // namespace deft::agent
