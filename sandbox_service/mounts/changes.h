#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/base/host_file.h"
#include "common/base/status.h"
#include "deft/v1/files.pb.h"
#include "sandbox_service/cache/blob_cache.h"

namespace deft::sandbox {

struct MountChanges {
  std::vector<v1::FileChange> changes;  // By absolute path.
  std::vector<Digest> new_blobs;        // Contents that the mount did not hold before.
  std::vector<std::string> discarded;   // What cannot be kept, and why.
};

// Compares `folder`, which was mounted at `mount_path`, with what it held `before`, and moves the
// new contents into `cache`. Every process of the command must have ended. Follows no link. Where
// something cannot be kept, what was there before stands.
//
// RESOURCE_EXHAUSTED: the folder is over the limits for a mount.
StatusOr<MountChanges> CollectChanges(const fs::path& folder, std::string_view mount_path,
                                      const std::vector<v1::FileEntry>& before,
                                      const BlobCache& cache);

}  // namespace deft::sandbox
