#include "common/attest/release.h"

#include "common/attest/statement.h"
#include "common/base/text.h"

namespace deft {
namespace {

constexpr std::string_view kPredicateType = "urn:deft:release:v1";

}  // namespace

std::string NamespaceOwner(std::string_view tenant, std::string_view name) {
  return std::string(name == kSystemNamespace ? kSystemNamespace : tenant);
}

Status CheckNamespace(std::string_view name) {
  if (name.empty() || name.size() > 63 ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string_view::npos) {
    return InvalidArgument(
        "{} is not a namespace: use 1 to 63 lower-case letters, digits and hyphens", Quote(name));
  }
  return OkStatus();
}

std::string VersionName(const v1::Release& release) {
  return fmt::format("{}/{}@{}", release.namespace_(), release.name(), release.version());
}

v1::Envelope SignRelease(const v1::Release& release, const SigningKey& key) {
  const Subject skill{.name = fmt::format("{}/{}", release.tenant(), VersionName(release)),
                      .digest = Digest::Parse(release.digest()).value()};
  return SignStatement({skill}, kPredicateType, release, key);
}

StatusOr<VerifiedRelease> VerifiedRelease::Verify(v1::Envelope envelope, const KeySet& trusted) {
  v1::Release statement;
  RETURN_IF_ERROR(Annotate(OpenStatement(envelope, trusted, kPredicateType, statement),
                           "the release is refused"));
  return VerifiedRelease(std::move(statement), std::move(envelope));
}

}  // namespace deft
