#include "agent_service/store/rocks_files.h"

#include <map>
#include <set>
#include <string>
#include <utility>

#include "common/files/path.h"
#include "common/files/tree.h"
#include "deft/storage/v1/records.pb.h"

namespace deft::agent::rocks {
namespace {

using storage::v1::VolumeRecord;

std::string VolumePrefix(std::string_view table, const VolumeKey& volume) {
  return Key({volume.tenant, table, volume.user, volume.thread, volume.mount});
}

// A file's folder and name are separate parts, so that a folder's own entries lie together.
std::string ChildrenPrefix(const VolumeKey& volume, std::string_view folder) {
  return VolumePrefix("file", volume) + Key({folder});
}

std::string FileKey(const VolumeKey& volume, std::string_view path) {
  return ChildrenPrefix(volume, ParentOf(path)) + Key({NameOf(path)});
}

Status Conflict(const VolumeKey& volume, std::string_view path) {
  return Aborted("{} was changed by another writer", JoinPath(volume.mount, path));
}

// One transaction's changes to one volume.
class VolumeWriter {
 public:
  VolumeWriter(Transaction& transaction, const VolumeKey& volume)
      : transaction_(transaction), volume_(volume) {}

  // Returns the new revision.
  StatusOr<uint64_t> Write(const std::vector<const FileWrite*>& writes) {
    const std::string key = VolumePrefix("volume", volume_);
    RETURN_IF_ERROR(transaction_.Lock(key));
    ASSIGN_OR_RETURN(const auto stored, transaction_.GetRecord<VolumeRecord>(key));
    totals_ = stored.value_or(VolumeRecord());
    totals_.set_revision(totals_.revision() + 1);

    for (const FileWrite* write : writes) RETURN_IF_ERROR(Apply(*write));
    RETURN_IF_ERROR(CheckShape());
    RETURN_IF_ERROR(Annotate(CheckMountSize(totals_.entries(), totals_.bytes()), volume_.mount));
    RETURN_IF_ERROR(transaction_.Put(key, totals_.SerializeAsString()));
    return totals_.revision();
  }

 private:
  Status Apply(const FileWrite& write) {
    v1::FileEntry entry = write.change.entry();
    ASSIGN_OR_RETURN(const auto current, StatFile(transaction_, volume_, entry.path()));
    const bool already_so = write.change.deleted()
                                ? !current.has_value()
                                : current && IsFolder(*current) && IsFolder(entry);
    if (already_so) return OkStatus();
    if ((current ? current->version() : 0) != write.expected_version) {
      return Conflict(volume_, entry.path());
    }

    if (current) {
      totals_.set_entries(totals_.entries() - 1);
      totals_.set_bytes(totals_.bytes() - current->size());
      if (IsFolder(*current)) former_folders_.insert(entry.path());
    }
    if (write.change.deleted()) return transaction_.Delete(FileKey(volume_, entry.path()));
    totals_.set_entries(totals_.entries() + 1);
    totals_.set_bytes(totals_.bytes() + entry.size());
    if (const auto parent = ParentOf(entry.path()); !parent.empty()) parents_.emplace(parent);
    entry.set_version(totals_.revision());
    return transaction_.Put(FileKey(volume_, entry.path()), entry.SerializeAsString());
  }

  // Versions alone miss one writer removing a folder while another writes into it.
  Status CheckShape() const {
    for (const std::string& path : parents_) {
      ASSIGN_OR_RETURN(const auto parent, StatFile(transaction_, volume_, path));
      if (!parent || !IsFolder(*parent)) return Conflict(volume_, path);
    }
    for (const std::string& path : former_folders_) {
      ASSIGN_OR_RETURN(const auto orphans, ListFiles(transaction_, volume_, path, false));
      if (!orphans.empty()) return Conflict(volume_, path);
    }
    return OkStatus();
  }

  Transaction& transaction_;
  const VolumeKey& volume_;
  VolumeRecord totals_;
  std::set<std::string> parents_;
  std::set<std::string> former_folders_;
};

}  // namespace

StatusOr<std::optional<v1::FileEntry>> StatFile(const DatabaseReader& reader,
                                                const VolumeKey& volume, std::string_view path) {
  return reader.GetRecord<v1::FileEntry>(FileKey(volume, path));
}

StatusOr<std::vector<v1::FileEntry>> ListFiles(const DatabaseReader& reader,
                                               const VolumeKey& volume, std::string_view folder,
                                               bool recursive) {
  std::vector<v1::FileEntry> entries;
  const auto collect = [&](std::string_view, std::string_view value) -> StatusOr<bool> {
    ASSIGN_OR_RETURN(entries.emplace_back(), DecodeRecord<v1::FileEntry>(value));
    return true;
  };
  const std::string all = VolumePrefix("file", volume);
  if (recursive && folder.empty()) {
    RETURN_IF_ERROR(reader.Scan(all, "", collect));
  } else {
    RETURN_IF_ERROR(reader.Scan(ChildrenPrefix(volume, folder), "", collect));
    if (recursive) RETURN_IF_ERROR(reader.Scan(fmt::format("{}{}/", all, folder), "", collect));
  }
  SortByPath(entries);
  return entries;
}

StatusOr<uint64_t> WriteFiles(Transaction& transaction, const std::vector<FileWrite>& writes) {
  // The map also gives every transaction the same order of locks.
  std::map<VolumeKey, std::vector<const FileWrite*>> by_volume;
  for (const FileWrite& write : writes) by_volume[write.volume].push_back(&write);
  uint64_t version = 0;
  for (const auto& [volume, its_writes] : by_volume) {
    ASSIGN_OR_RETURN(const uint64_t revision, VolumeWriter(transaction, volume).Write(its_writes));
    if (volume == writes.back().volume) version = revision;
  }
  return version;
}

}  // namespace deft::agent::rocks
