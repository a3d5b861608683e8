#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "common/base/scratch.h"
#include "deft/v1/sandbox.pb.h"
#include "sandbox_service/cache/blob_transfer.h"
#include "sandbox_service/grants/masker.h"
#include "sandbox_service/jail/policy.h"

namespace deft::sandbox {

// One command's own copies of the mounts that it names. They are removed with this object.
class PrivateMounts {
 public:
  static StatusOr<PrivateMounts> Create(const v1::Command& command, BlobTransfer& blobs);

  const std::vector<Bind>& binds() const { return binds_; }
  uint64_t writable_bytes() const { return writable_bytes_; }

  // The regular file at an absolute path, before the command has run, and where it is on the host.
  //
  // NOT_FOUND: there is none.
  StatusOr<std::pair<v1::FileEntry, fs::path>> FindFile(const std::string& path) const;

  // Adds what changed to `outcome`, and sends the new contents. Every process of the command must
  // have ended.
  Status ReturnChanges(BlobTransfer& blobs, const Masker& secrets, v1::Outcome& outcome) const;

 private:
  struct Copy {
    const v1::FileEntry* Find(const std::string& path) const;

    Bind bind;
    std::vector<v1::FileEntry> entries;
  };

  explicit PrivateMounts(ScratchFolder scratch) : scratch_(std::move(scratch)) {}

  Status Add(const v1::Mount& mount, BlobTransfer& blobs);

  ScratchFolder scratch_;
  std::vector<Copy> copies_;
  std::vector<Bind> binds_;
  uint64_t writable_bytes_ = 0;
};

}  // namespace deft::sandbox
