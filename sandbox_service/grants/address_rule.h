#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/status.h"

namespace deft::sandbox {

// An IPv6 address, or an IPv4 one in its mapped form.
using Address = std::array<unsigned char, 16>;

// INVALID_ARGUMENT: `text` is neither.
StatusOr<Address> ParseAddress(const std::string& text);

// Which addresses the proxy may connect to: those of the public internet, and those that the
// operator lists.
class AddressRule {
 public:
  // Each is an address or a CIDR range.
  static StatusOr<AddressRule> Allowing(const std::vector<std::string>& listed);

  bool Allows(Address address) const;

 private:
  struct Range {
    static StatusOr<Range> Parse(std::string_view text);
    bool Holds(const Address& address) const;

    Address first;
    uint32_t bits;
  };

  std::vector<Range> listed_;
};

}  // namespace deft::sandbox
