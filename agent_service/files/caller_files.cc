#include "agent_service/files/caller_files.h"

#include <vector>

#include "agent_service/files/volume_mount.h"
#include "common/files/path.h"
#include "common/files/tree.h"
#include "common/rpc/paging.h"

namespace deft::agent {

CallerFiles::CallerFiles(ThreadKey thread, Store& store, Workers& disk)
    : thread_(std::move(thread)),
      store_(store),
      files_(thread_.tenant, store, StandardMounts(thread_, store, disk)) {}

Status CallerFiles::CheckThreadGiven(std::string_view path) const {
  ASSIGN_OR_RETURN(const std::string normal, NormalizePath(path));
  if (thread_.id.empty() && (normal == kWorkspacePath || IsBelow(normal, kWorkspacePath))) {
    return InvalidArgument("{} belongs to a thread, so give a thread ID", normal);
  }
  return OkStatus();
}

Status CallerFiles::CheckPut(const v1::PutFileHeader& header) const {
  RETURN_IF_ERROR(CheckThreadGiven(header.path()));
  RETURN_IF_ERROR(CheckFileSize(header.path(), header.size()));
  const StatusOr<Location> target = files_.Locate(header.path());
  if (absl::IsNotFound(target.status())) return PermissionDenied("{}", MessageOf(target.status()));
  return target.ok() ? FileTree::CheckWritable(*target) : target.status();
}

StatusOr<v1::FileEntry> CallerFiles::Put(const v1::PutFileHeader& header,
                                         std::string_view content) const {
  if (content.size() != header.size()) {
    return InvalidArgument("the upload has {} bytes, and its header says {}", content.size(),
                           header.size());
  }
  if (!thread_.id.empty()) RETURN_IF_ERROR(store_.CreateThread(thread_));
  // Each conflict means that another writer got through, so this ends.
  while (true) {
    ASSIGN_OR_RETURN(const Location target, files_.Locate(header.path()));
    const uint64_t found = target.entry ? target.entry->version() : 0;
    if (header.has_expected_version() && header.expected_version() != found) {
      return Aborted("{} is at version {}, not {}", target.path, found, header.expected_version());
    }
    ASSIGN_OR_RETURN(const auto writes, files_.PlanWrite(target, content, header.executable()));
    const StatusOr<uint64_t> version = store_.WriteFiles(writes);
    if (absl::IsAborted(version.status())) continue;
    RETURN_IF_ERROR(version.status());
    v1::FileEntry file = writes.back().change.entry();
    file.set_path(target.path);
    file.set_version(*version);
    return file;
  }
}

StatusOr<v1::FileEntry> CallerFiles::Stat(std::string_view path) const {
  RETURN_IF_ERROR(CheckThreadGiven(path));
  if (!thread_.id.empty()) RETURN_IF_ERROR(store_.GetThread(thread_).status());
  return files_.Stat(path);
}

StatusOr<std::pair<v1::FileEntry, std::string>> CallerFiles::Get(std::string_view path) const {
  ASSIGN_OR_RETURN(v1::FileEntry file, Stat(path));
  ASSIGN_OR_RETURN(std::string content, files_.Read(file));
  return std::pair(std::move(file), std::move(content));
}

StatusOr<v1::ListFilesResponse> CallerFiles::List(const v1::ListFilesRequest& request) const {
  ASSIGN_OR_RETURN(const auto page, PageRequest::Parse(request.page_size(), request.page_token()));
  ASSIGN_OR_RETURN(const auto folder,
                   Stat(request.path().empty() ? kWorkspacePath : request.path()));
  ASSIGN_OR_RETURN(std::vector<v1::FileEntry> entries, files_.List(folder, request.recursive()));
  std::erase_if(entries, [&](const v1::FileEntry& entry) { return entry.path() <= page.after; });

  v1::ListFilesResponse response;
  response.set_next_page_token(page.Cut(entries, &v1::FileEntry::path));
  response.mutable_files()->Add(entries.begin(), entries.end());
  return response;
}

}  // namespace deft::agent
