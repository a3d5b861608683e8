#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "common/auth/caller.h"
#include "common/base/host_file.h"
#include "common/base/status.h"
#include "common/crypto/digest.h"

namespace deft::sandbox {

// The blobs that one caller has sent or made. A blob gets in only after it has been hashed here.
// Any number of these may use one folder at once.
class BlobCache {
 public:
  // Knowing a digest grants nothing, so callers share no blobs: each user has a cache of their own.
  // The exception is the agent service, which authorises every digest that it names, and has one
  // cache for each tenant.
  static StatusOr<BlobCache> Open(const fs::path& root, const Caller& caller);

  // Differs between any two caches. Whatever is derived from a cache's blobs is kept under it.
  std::string partition() const { return folder_.filename(); }

  fs::path PathOf(const Digest& digest) const { return folder_ / digest.hex(); }

  // Nothing, if the blob is not here.
  std::optional<uint64_t> SizeOf(const Digest& digest) const;

  // A place to write a file before it is adopted.
  fs::path NewIncomingPath() const { return folder_ / RandomId("incoming-"); }

  // Moves in a file that nothing can change any more, and that was found to hash to `digest`.
  Status Adopt(const fs::path& file, const Digest& digest) const;

 private:
  explicit BlobCache(fs::path folder) : folder_(std::move(folder)) {}

  fs::path folder_;
};

}  // namespace deft::sandbox
