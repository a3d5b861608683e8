#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "common/attest/index.h"
#include "common/base/lru_cache.h"
#include "common/base/mutex.h"
#include "common/base/status.h"
#include "common/crypto/keys.h"
#include "deft/v1/sandbox.pb.h"
#include "sandbox_service/cache/blob_transfer.h"
#include "sandbox_service/cache/scratch.h"

namespace deft::sandbox {

// A set of skills on disk, each verified against its release. Commands share it.
struct SkillMount {
  ScratchFolder folder;
  std::vector<v1::ReceiptSkill> skills;
};

// Decides which skills a command may have, taking nobody's word for any. Thread-safe.
class SkillMounts {
 public:
  SkillMounts(fs::path root, Trust trust, bool allow_unsigned)
      : root_(std::move(root)), trust_(std::move(trust)), allow_unsigned_(allow_unsigned) {}

  // The mount for the command's skill set. Every signed skill in it has a release by a trusted key,
  // is listed by a current index that `caller` may read, and consists of the released bytes. Once a
  // set and its indexes have been seen, this costs the same for any number of skills.
  //
  // Fails as SandboxService.Execute describes.
  StatusOr<std::shared_ptr<const SkillMount>> Prepare(const v1::Command& command,
                                                      const Caller& caller, BlobTransfer& blobs);

 private:
  using Indexes = std::map<std::string, std::shared_ptr<const VerifiedIndex>>;  // By namespace.

  StatusOr<Indexes> CurrentIndexes(const v1::Command& command, const Caller& caller,
                                   BlobTransfer& blobs);
  Status CheckCurrent(const VerifiedIndex& index);
  StatusOr<v1::ReceiptSkill> Admit(const v1::MountedSkill& skill, const Caller& caller) const;
  StatusOr<std::shared_ptr<const SkillMount>> Build(const std::string& set_digest,
                                                    const Caller& caller, const Indexes& indexes,
                                                    BlobTransfer& blobs);
  static Status CheckListed(const std::vector<v1::ReceiptSkill>& skills, const Indexes& indexes);

  const fs::path root_;
  const Trust trust_;
  const bool allow_unsigned_;

  // Each key begins with a BlobCache's partition.
  LruCache<std::shared_ptr<const VerifiedIndex>> indexes_{256};
  LruCache<std::shared_ptr<const SkillMount>> mounts_{64};
  LruCache<bool> sets_listed_by_indexes_{1024};

  Mutex mutex_;
  // By owner and namespace.
  std::map<std::pair<std::string, std::string>, IndexPosition> newest_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace deft::sandbox
