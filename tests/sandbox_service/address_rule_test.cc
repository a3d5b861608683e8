#include "sandbox_service/grants/address_rule.h"

#include "sandbox_service/grants/domain.h"
#include "tests/support/testing.h"

namespace deft::sandbox {
namespace {

// Nothing here is ever connected to.
bool Allows(const std::vector<std::string>& listed, const std::string& address) {
  return AddressRule::Allowing(listed)->Allows(ParseAddress(address).value());
}

TEST(AddressRuleTest, RefusesAllThatIsNotThePublicInternet) {
  for (const char* address : {"0.0.0.0",
                              "10.0.0.0",
                              "10.255.255.255",
                              "100.64.0.0",
                              "100.127.255.255",
                              "127.0.0.1",
                              "168.63.129.16",
                              "169.254.169.254",
                              "172.16.0.0",
                              "172.31.255.255",
                              "192.0.0.192",
                              "192.168.1.1",
                              "198.19.255.255",
                              "224.0.0.1",
                              "255.255.255.255",
                              "::",
                              "::1",
                              "::10.0.0.1",
                              "::ffff:127.0.0.1",
                              "::ffff:a9fe:a9fe",
                              "64:ff9b::10.0.0.1",
                              "64:ff9b:1::1",
                              "2001::1",
                              "2002:7f00:1::",
                              "fc00::1",
                              "fd00:ec2::254",
                              "fe80::1",
                              "ff02::1"}) {
    EXPECT_FALSE(Allows({}, address)) << address;
  }
}

TEST(AddressRuleTest, AllowsTheirNeighbours) {
  for (const char* address :
       {"1.0.0.0", "9.255.255.255", "11.0.0.0", "100.63.255.255", "100.128.0.0", "128.0.0.0",
        "169.255.0.0", "172.15.255.255", "172.32.0.0", "192.169.0.0", "223.255.255.255",
        "::ffff:11.0.0.0", "64:ff9b::11.0.0.0", "2001:200::1", "2600::1"}) {
    EXPECT_TRUE(Allows({}, address)) << address;
  }
}

TEST(AddressRuleTest, AllowsExactlyWhatTheOperatorLists) {
  const std::vector<std::string> listed = {"10.2.0.0/15", "192.168.0.7", "fd00::/64"};
  for (const char* address :
       {"10.2.0.0", "10.3.255.255", "::ffff:10.2.0.1", "192.168.0.7", "fd00::9"})
    EXPECT_TRUE(Allows(listed, address)) << address;
  for (const char* address : {"10.1.255.255", "10.4.0.0", "192.168.0.6", "fd00:0:0:1::"})
    EXPECT_FALSE(Allows(listed, address)) << address;
  for (const char* range : {"", "10/8", "10.0.0.0/33", "10.0.0.0/", "::/129", "localhost"})
    EXPECT_FALSE(AddressRule::Allowing({range}).ok()) << range;
}

TEST(DomainTest, OverlapIsWhatBothAllow) {
  constexpr struct {
    std::string_view a, b, both;
  } kCases[] = {
      {"a.test", "A.Test.", "a.test"},    {"*.a.test", "b.c.a.test", "b.c.a.test"},
      {"*.test", "*.a.test", "*.a.test"}, {"*.a.test:443", "b.a.test", "b.a.test:443"},
      {"*.a.test", "a.test", ""},         {"*.a.test", "nota.test", ""},
      {"a.test", "a.test.evil", ""},      {"a.test", "a.test:22", ""},
      {"a.test:80", "a.test:443", ""},
  };
  for (const auto& [a, b, both] : kCases) {
    for (const auto& [left, right] : {std::pair(a, b), {b, a}}) {
      const auto overlap = Domain::Parse(left)->Overlap(*Domain::Parse(right));
      EXPECT_EQ(overlap ? overlap->ToString() : "", both) << left << " " << right;
    }
  }
  for (const char* text :
       {"", "*", "a..b", "a.*.b", "a:0", "a:65536", "u@a", "a/b", "[::1]", "a\n"})
    EXPECT_FALSE(Domain::Parse(text).ok()) << text;
}

}  // namespace
}  // namespace deft::sandbox
