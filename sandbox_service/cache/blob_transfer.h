#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/base/status.h"
#include "deft/v1/files.pb.h"
#include "sandbox_service/cache/blob_cache.h"
#include "sandbox_service/peer.h"

namespace deft::sandbox {

// Moves blobs between one call's peer and its cache.
//
// INVALID_ARGUMENT: a blob is not what its digest or its entry says, or the peer stopped sending.
class BlobTransfer {
 public:
  BlobTransfer(const BlobCache& cache, Peer& peer) : cache_(cache), peer_(peer) {}

  const BlobCache& cache() const { return cache_; }

  // Sees to it that the cache has the content of every regular file among `entries`.
  Status FetchFiles(const std::vector<v1::FileEntry>& entries);

  // Sees to it that the cache has these trees, sets, manifests or indexes.
  Status FetchDocuments(const std::vector<std::string>& digests);

  // Fetches one such blob if need be, and reads it.
  StatusOr<std::string> ReadDocument(const std::string& digest);

  // Sends a blob that the cache has.
  Status Send(const Digest& digest);

 private:
  struct Wanted {
    Digest digest;
    uint64_t max_bytes;
  };

  Status Fetch(const std::vector<Wanted>& wanted);
  Status Receive(const Wanted& blob);

  const BlobCache& cache_;
  Peer& peer_;
};

}  // namespace deft::sandbox
