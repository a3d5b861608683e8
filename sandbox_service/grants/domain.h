#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/status.h"

namespace deft::sandbox {

// Some hosts and ports.
struct Domain {
  // INVALID_ARGUMENT: `text` is not "HOST" or "*.DOMAIN", with or without ":PORT".
  static StatusOr<Domain> Parse(std::string_view text);

  friend auto operator<=>(const Domain&, const Domain&) = default;

  std::string ToString() const;

  // What is in both, if anything is.
  std::optional<Domain> Overlap(const Domain& other) const;
  bool Covers(const Domain& other) const { return Overlap(other) == other; }

  std::string host;   // In lower case. "*.a.example" is every name below a.example.
  uint16_t port = 0;  // 0 is 80 and 443.
};

}  // namespace deft::sandbox
