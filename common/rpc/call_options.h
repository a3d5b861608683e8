#pragma once

#include <stop_token>
#include <string>

namespace deft {

// What every call to another service carries.
struct CallOptions {
  std::string token;
  std::stop_token stop;
  std::string traceparent;  // Optional.
};

}  // namespace deft
