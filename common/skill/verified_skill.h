#pragma once

#include <utility>

#include "common/attest/index.h"
#include "common/attest/release.h"
#include "common/base/status.h"
#include "common/skill/bundle.h"

namespace deft {

// A skill whose files are the ones that a trusted key released. Code that loads a signed skill
// takes this type, so skipping verification does not compile.
class VerifiedSkill {
 public:
  // PERMISSION_DENIED: a file is missing, unlisted or altered, or `index` does not vouch for the
  // release.
  static StatusOr<VerifiedSkill> Verify(SkillBundle bundle, VerifiedRelease release,
                                        const VerifiedIndex& index) {
    RETURN_IF_ERROR(index.CheckLists(release.statement()));
    if (bundle.digest().text() != release.statement().digest()) {
      return PermissionDenied("the files of {} have the digest {}, not the signed {}",
                              VersionName(release.statement()), bundle.digest().text(),
                              release.statement().digest());
    }
    return VerifiedSkill(std::move(bundle), std::move(release));
  }

  const SkillBundle& bundle() const { return bundle_; }
  const VerifiedRelease& release() const { return release_; }

 private:
  VerifiedSkill(SkillBundle bundle, VerifiedRelease release)
      : bundle_(std::move(bundle)), release_(std::move(release)) {}

  SkillBundle bundle_;
  VerifiedRelease release_;
};

}  // namespace deft
