#include "sandbox_service/grants/address_rule.h"

#include <arpa/inet.h>

#include <algorithm>

#include <absl/strings/numbers.h>

#include "common/base/text.h"

namespace deft::sandbox {
namespace {

constexpr size_t kV4Offset = 12;
constexpr Address kV4Mapped = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xFF};

// What IANA's special-purpose registries keep from the public internet, and Azure's host address,
// which is public only in name.
constexpr std::string_view kNotPublic =
    "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16 169.254.0.0/16 172.16.0.0/12 "
    "192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 "
    "203.0.113.0/24 224.0.0.0/3 2001::/23 2001:db8::/32 2002::/16 3fff::/20";

}  // namespace

StatusOr<Address> ParseAddress(const std::string& text) {
  Address address = kV4Mapped;
  if (inet_pton(AF_INET, text.c_str(), &address[kV4Offset]) == 1 ||
      inet_pton(AF_INET6, text.c_str(), address.data()) == 1) {
    return address;
  }
  return InvalidArgument("{} is not an IP address", Quote(text));
}

StatusOr<AddressRule::Range> AddressRule::Range::Parse(std::string_view text) {
  const size_t slash = text.find('/');
  ASSIGN_OR_RETURN(const Address first, ParseAddress(std::string(text.substr(0, slash))));
  const uint32_t width = text.find(':') == std::string_view::npos ? 32 : 128;
  uint32_t bits = width;
  if (slash != std::string_view::npos &&
      (!absl::SimpleAtoi(std::string(text.substr(slash + 1)), &bits) || bits > width)) {
    return InvalidArgument("{} is not a CIDR range", Quote(text));
  }
  return Range{first, bits + 128 - width};
}

bool AddressRule::Range::Holds(const Address& address) const {
  for (uint32_t bit = 0; bit < bits; ++bit) {
    if (((address[bit / 8] ^ first[bit / 8]) & (0x80U >> (bit % 8))) != 0) return false;
  }
  return true;
}

StatusOr<AddressRule> AddressRule::Allowing(const std::vector<std::string>& listed) {
  AddressRule rule;
  for (const std::string& text : listed) {
    ASSIGN_OR_RETURN(rule.listed_.emplace_back(), Range::Parse(text));
  }
  return rule;
}

bool AddressRule::Allows(Address address) const {
  const auto is_in = [&](std::string_view range) { return Range::Parse(range)->Holds(address); };
  // NAT64 leads to the IPv4 address in the last four bytes.
  if (is_in("64:ff9b::/96")) std::copy_n(kV4Mapped.begin(), kV4Offset, address.begin());
  if (std::ranges::any_of(listed_, [&](const Range& range) { return range.Holds(address); }))
    return true;
  return (is_in("0.0.0.0/0") || is_in("2000::/3")) &&
         std::ranges::none_of(Split(kNotPublic, ' '), is_in);
}

}  // namespace deft::sandbox
