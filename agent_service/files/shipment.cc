#include "agent_service/files/shipment.h"

#include <algorithm>
#include <utility>

#include "common/base/text.h"
#include "common/files/path.h"
#include "common/files/tree.h"

namespace deft::agent {
namespace {

Status CheckAllowed(const AccessPolicy& policy, const Shipment::Baseline& baseline,
                    const v1::FileChange& change) {
  const std::string& relative = change.entry().path();
  v1::FileEntry entry = change.entry();
  entry.set_path(JoinPath(baseline.volume.mount, relative));
  const auto below = baseline.withheld.lower_bound(relative + '/');
  if (baseline.withheld.contains(relative) ||
      (below != baseline.withheld.end() && IsBelow(*below, relative))) {
    return PermissionDenied("{} is or holds something that commands may not see", entry.path());
  }
  const v1::PermissionMode mode = policy.For(v1::OPERATION_WRITE, entry);
  if (mode == v1::PERMISSION_MODE_ALLOW) return OkStatus();
  return PermissionDenied(
      "commands may not write {}{}", entry.path(),
      mode == v1::PERMISSION_MODE_INTERRUPT ? ", which needs approval; use the file tools" : "");
}

}  // namespace

StatusOr<std::vector<FileWrite>> Shipment::WritesOf(const v1::Outcome& outcome,
                                                    const std::set<std::string>& returned) const {
  if (outcome.changes().empty()) return std::vector<FileWrite>();
  std::set<std::string_view> contents(returned.begin(), returned.end());
  for (const Shipment::Baseline& baseline : baselines) {
    for (const auto& [path, entry] : baseline.entries) contents.insert(entry.digest());
  }
  std::vector<FileWrite> writes;
  for (v1::FileChange change : outcome.changes()) {
    v1::FileEntry& entry = *change.mutable_entry();
    const auto baseline = std::ranges::find_if(baselines, [&](const auto& candidate) {
      return IsBelow(entry.path(), candidate.volume.mount);
    });
    if (baseline == baselines.end() || (IsRegular(entry) && !contents.contains(entry.digest()))) {
      return DataLoss("the sandbox reported a change to {} that it cannot have made",
                      Quote(entry.path()));
    }
    entry.set_path(entry.path().substr(baseline->volume.mount.size() + 1));
    RETURN_IF_ERROR(change.deleted() ? CheckRelativePath(entry.path()) : CheckEntry(entry));
    RETURN_IF_ERROR(CheckAllowed(policy, *baseline, change));
    const auto before = baseline->entries.find(entry.path());
    writes.push_back({baseline->volume, std::move(change),
                      before == baseline->entries.end() ? 0 : before->second.version()});
  }
  return writes;
}

}  // namespace deft::agent
