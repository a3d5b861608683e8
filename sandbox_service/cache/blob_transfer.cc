#include "sandbox_service/cache/blob_transfer.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <set>
#include <span>

#include <absl/cleanup/cleanup.h>

#include "common/base/limits.h"
#include "common/files/tree.h"

namespace deft::sandbox {
namespace {

constexpr size_t kMaxDocumentBytes = 128 * kMiB;
constexpr size_t kDigestsPerMessage = 4096;

}  // namespace

Status BlobTransfer::FetchFiles(const std::vector<v1::FileEntry>& entries) {
  std::vector<Wanted> wanted;
  for (const v1::FileEntry& entry : entries) {
    if (!IsRegular(entry)) continue;
    ASSIGN_OR_RETURN(const Digest digest, Digest::Parse(entry.digest()));
    wanted.push_back({digest, entry.size()});
  }
  RETURN_IF_ERROR(Fetch(wanted));
  // The limits were checked against the sizes that the entries claim.
  for (const auto& [digest, size] : wanted) {
    if (cache_.SizeOf(digest) != size) {
      return InvalidArgument("the blob {} is not {} bytes, as its entry says", digest.text(), size);
    }
  }
  return OkStatus();
}

Status BlobTransfer::FetchDocuments(const std::vector<std::string>& digests) {
  std::vector<Wanted> wanted;
  for (const std::string& text : digests) {
    ASSIGN_OR_RETURN(const Digest digest, Digest::Parse(text));
    wanted.push_back({digest, kMaxDocumentBytes});
  }
  return Fetch(wanted);
}

StatusOr<std::string> BlobTransfer::ReadDocument(const std::string& digest) {
  ASSIGN_OR_RETURN(const Digest parsed, Digest::Parse(digest));
  RETURN_IF_ERROR(Fetch({{parsed, kMaxDocumentBytes}}));
  return ReadHostFile(cache_.PathOf(parsed), kMaxDocumentBytes);
}

Status BlobTransfer::Fetch(const std::vector<Wanted>& wanted) {
  std::vector<Wanted> missing;
  std::set<Digest> seen;
  for (const Wanted& blob : wanted) {
    if (seen.insert(blob.digest).second && !cache_.SizeOf(blob.digest)) missing.push_back(blob);
  }
  for (std::span rest(missing); !rest.empty();) {
    const std::span batch = rest.first(std::min(rest.size(), kDigestsPerMessage));
    rest = rest.subspan(batch.size());
    v1::ExecuteResponse ask;
    for (const Wanted& blob : batch) ask.mutable_missing()->add_digests(blob.digest.text());
    peer_.Write(ask);
    for (const Wanted& blob : batch) RETURN_IF_ERROR(Receive(blob));
  }
  return OkStatus();
}

Status BlobTransfer::Receive(const Wanted& blob) {
  const fs::path path = cache_.NewIncomingPath();
  ASSIGN_OR_RETURN(const Descriptor file,
                   Descriptor::Open(path, O_WRONLY | O_CREAT | O_EXCL, 0600));
  const absl::Cleanup remove_unless_adopted = [&] { unlink(path.c_str()); };

  Hasher hasher;
  uint64_t size = 0;
  v1::ExecuteRequest request;
  do {
    if (!peer_.Read(request) || request.blob().digest() != blob.digest.text()) {
      return InvalidArgument("the blob {} was asked for, and did not come next",
                             blob.digest.text());
    }
    size += request.blob().data().size();
    if (size > blob.max_bytes) {
      return InvalidArgument("the blob {} does not match its digest: it is over {} bytes",
                             blob.digest.text(), blob.max_bytes);
    }
    hasher.Add(request.blob().data());
    RETURN_IF_ERROR(file.WriteAll(request.blob().data()));
  } while (!request.blob().last());

  if (std::move(hasher).Finish() != blob.digest) {
    return InvalidArgument("the blob {} does not match its digest", blob.digest.text());
  }
  return cache_.Adopt(path, blob.digest);
}

Status BlobTransfer::Send(const Digest& digest) {
  ASSIGN_OR_RETURN(const Descriptor file, Descriptor::Open(cache_.PathOf(digest), O_RDONLY));
  uint64_t left = cache_.SizeOf(digest).value_or(0);
  v1::ExecuteResponse response;
  v1::BlobChunk& chunk = *response.mutable_blob();
  chunk.set_digest(digest.text());
  while (!chunk.last()) {
    ASSIGN_OR_RETURN(*chunk.mutable_data(), file.ReadSome());
    left -= chunk.data().size();
    chunk.set_last(left == 0 || chunk.data().empty());
    if (!peer_.Write(response)) return Cancelled("the caller went away");
  }
  return OkStatus();
}

}  // namespace deft::sandbox
