#include "sandbox_service/mounts/private_mounts.h"

#include <algorithm>
#include <map>

#include "common/base/text.h"
#include "common/files/path.h"
#include "common/files/tree.h"
#include "sandbox_service/mounts/changes.h"
#include "sandbox_service/mounts/layout.h"

namespace deft::sandbox {
namespace {

constexpr size_t kMaxDiscardedListed = 100;

}  // namespace

const v1::FileEntry* PrivateMounts::Copy::Find(const std::string& path) const {
  const auto entry = std::ranges::lower_bound(entries, path, {}, &v1::FileEntry::path);
  return entry != entries.end() && entry->path() == path ? &*entry : nullptr;
}

StatusOr<PrivateMounts> PrivateMounts::Create(const v1::Command& command, BlobTransfer& blobs) {
  ASSIGN_OR_RETURN(ScratchFolder scratch,
                   ScratchFolder::Create(blobs.cache().folder(), "command-"));
  PrivateMounts mounts(std::move(scratch));
  for (const v1::Mount& mount : command.mounts())
    RETURN_IF_ERROR(Annotate(mounts.Add(mount, blobs), mount.path()));
  return mounts;
}

Status PrivateMounts::Add(const v1::Mount& mount, BlobTransfer& blobs) {
  Copy& copy = copies_.emplace_back();
  copy.bind = {scratch_.path() / NameOf(mount.path()), mount.path(), mount.writable()};
  if (!mount.tree_digest().empty()) {
    ASSIGN_OR_RETURN(const std::string blob, blobs.ReadDocument(mount.tree_digest()));
    ASSIGN_OR_RETURN(const v1::Tree tree, DecodeTree(blob));
    copy.entries.assign(tree.entries().begin(), tree.entries().end());
  }
  ASSIGN_OR_RETURN(const uint64_t bytes, LayOut(copy.entries, blobs, copy.bind.source));
  if (mount.writable()) writable_bytes_ += bytes;
  binds_.push_back(copy.bind);

  // Each must be an entry of the tree, and no link, so that the bind stays inside the copy.
  for (const std::string& path : mount.read_only_paths()) {
    const v1::FileEntry* entry = copy.Find(path);
    if (entry == nullptr || IsLink(*entry))
      return InvalidArgument("the read-only path {} is no file or folder of it", Quote(path));
    binds_.push_back({copy.bind.source / path, JoinPath(mount.path(), path)});
  }
  return OkStatus();
}

StatusOr<std::pair<v1::FileEntry, fs::path>> PrivateMounts::FindFile(
    const std::string& path) const {
  for (const Copy& copy : copies_) {
    if (!IsBelow(path, copy.bind.target)) continue;
    const v1::FileEntry* entry = copy.Find(path.substr(copy.bind.target.size() + 1));
    if (entry != nullptr && IsRegular(*entry))
      return std::pair(*entry, copy.bind.source / entry->path());
  }
  return NotFound("no mount has a file {}", Quote(path));
}

Status PrivateMounts::ReturnChanges(BlobTransfer& blobs, const Masker& secrets,
                                    v1::Outcome& outcome) const {
  // The changes stand or fall together: what cannot be kept may be all that is left of a file that
  // the command moved or deleted.
  const auto discard_all = [&](const std::string& cause) {
    outcome.clear_changes();
    outcome.add_discarded("every change, because " + cause);
    return OkStatus();
  };
  if (outcome.termination() == v1::TERMINATION_DISK_LIMIT)
    return discard_all("the command passed its limit of disk");

  std::map<Digest, fs::path> new_blobs;
  std::vector<std::string> discarded;
  for (const auto& [bind, before] : copies_) {
    if (!bind.writable) continue;
    const StatusOr<MountChanges> found = CollectChanges(bind.source, bind.target, before, secrets);
    if (absl::IsResourceExhausted(found.status()) || absl::IsInvalidArgument(found.status()))
      return discard_all(fmt::format("of {}: {}", bind.target, MessageOf(found.status())));
    RETURN_IF_ERROR(found.status());
    outcome.mutable_changes()->Add(found->changes.begin(), found->changes.end());
    new_blobs.insert(found->new_blobs.begin(), found->new_blobs.end());
    discarded.insert(discarded.end(), found->discarded.begin(), found->discarded.end());
  }
  if (const size_t count = discarded.size(); count > kMaxDiscardedListed) {
    discarded.resize(kMaxDiscardedListed);
    discarded.push_back(fmt::format("{} more", count - kMaxDiscardedListed));
  }
  outcome.mutable_discarded()->Add(discarded.begin(), discarded.end());
  for (const auto& [digest, file] : new_blobs) RETURN_IF_ERROR(blobs.Return(file, digest));
  return OkStatus();
}

}  // namespace deft::sandbox
