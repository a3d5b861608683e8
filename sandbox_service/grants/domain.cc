#include "sandbox_service/grants/domain.h"

#include <algorithm>

#include <re2/re2.h>

#include "common/base/text.h"

namespace deft::sandbox {
namespace {

constexpr size_t kMaxHostBytes = 253;

bool HostCovers(std::string_view wide, std::string_view narrow) {
  return wide == narrow || (wide.starts_with('*') && narrow.ends_with(wide.substr(1)));
}

bool PortCovers(uint16_t wide, uint16_t narrow) {
  return wide == narrow || (wide == 0 && (narrow == 80 || narrow == 443));
}

}  // namespace

StatusOr<Domain> Domain::Parse(std::string_view text) {
  static const RE2 kForm(R"(((?:\*\.)?[\w-]+(?:\.[\w-]+)*)\.?(?::([1-9]\d{0,4}))?)");
  std::string host;
  std::string port;
  if (!RE2::FullMatch(text, kForm, &host, &port) || host.size() > kMaxHostBytes ||
      (!port.empty() && std::stoi(port) > UINT16_MAX)) {
    return InvalidArgument("{} is not HOST, HOST:PORT or *.DOMAIN", Quote(text));
  }
  return Domain{ToLower(host), static_cast<uint16_t>(port.empty() ? 0 : std::stoi(port))};
}

std::string Domain::ToString() const { return port == 0 ? host : fmt::format("{}:{}", host, port); }

std::optional<Domain> Domain::Overlap(const Domain& other) const {
  if ((!HostCovers(host, other.host) && !HostCovers(other.host, host)) ||
      (!PortCovers(port, other.port) && !PortCovers(other.port, port))) {
    return std::nullopt;
  }
  return Domain{HostCovers(host, other.host) ? other.host : host, std::max(port, other.port)};
}

}  // namespace deft::sandbox
