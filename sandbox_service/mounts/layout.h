#pragma once

#include <vector>

#include "common/base/host_file.h"
#include "common/base/status.h"
#include "deft/v1/files.pb.h"
#include "sandbox_service/cache/blob_transfer.h"

namespace deft::sandbox {

// What an entry takes on disk.
uint64_t OnDisk(const v1::FileEntry& entry);

// Creates `folder` if need be, and in it `entries`, which come from DecodeTree or a Manifest. Files
// are copies of the cache's, so nothing done to them can reach it. Returns what they take, as
// OnDisk counts.
StatusOr<uint64_t> LayOut(const std::vector<v1::FileEntry>& entries, BlobTransfer& blobs,
                          const fs::path& folder);

}  // namespace deft::sandbox
