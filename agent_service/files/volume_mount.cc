#include "agent_service/files/volume_mount.h"

#include <array>
#include <utility>

#include "common/files/path.h"
#include "common/files/tree.h"

namespace deft::agent {
namespace {

enum class Scope { kThread, kUser };

struct MountRule {
  std::string_view path;
  Scope scope;
  bool in_shell;
};

constexpr std::array<MountRule, 3> kStandardMounts = {{
    {"/draft-skills", Scope::kUser, true},
    {"/memories", Scope::kUser, false},  // So that no script can poison it.
    {kWorkspacePath, Scope::kThread, true},
}};

class VolumeMount final : public Mount {
 public:
  VolumeMount(VolumeKey volume, bool in_shell, Store& store, Workers& disk)
      : volume_(std::move(volume)), in_shell_(in_shell), store_(store), disk_(disk) {}

  std::string_view path() const override { return volume_.mount; }
  const VolumeKey* volume() const override { return &volume_; }
  bool is_in_shell() const override { return in_shell_; }

  StatusOr<std::optional<v1::FileEntry>> Stat(std::string_view relative) const override {
    return store_.StatFile(volume_, relative);
  }

  StatusOr<std::vector<v1::FileEntry>> List(std::string_view folder,
                                            bool recursive) const override {
    return store_.ListFiles(volume_, folder, recursive);
  }

  Task<Status> Ship(Shipment& shipment) const override {
    return disk_.Run([this, &shipment]() -> Status {
      ASSIGN_OR_RETURN(std::vector<v1::FileEntry> entries, List("", true));
      Shipment::Baseline& baseline = shipment.baselines.emplace_back(Shipment::Baseline{volume_});
      for (const v1::FileEntry& entry : entries) baseline.entries.emplace(entry.path(), entry);

      v1::Mount& mount = *shipment.command.add_mounts();
      mount.set_path(volume_.mount);
      mount.set_writable(true);
      if (entries.empty()) return OkStatus();
      auto tree = std::make_shared<const std::string>(EncodeTree(std::move(entries)));
      mount.set_tree_digest(Digest::Of(*tree).text());
      shipment.documents.emplace(mount.tree_digest(), std::move(tree));
      return OkStatus();
    });
  }

 private:
  VolumeKey volume_;
  bool in_shell_;
  Store& store_;
  Workers& disk_;
};

}  // namespace

std::vector<std::unique_ptr<const Mount>> StandardMounts(const ThreadKey& thread, Store& store,
                                                         Workers& disk) {
  std::vector<std::unique_ptr<const Mount>> mounts;
  for (const auto& [path, scope, in_shell] : kStandardMounts) {
    if (scope == Scope::kThread && thread.id.empty()) continue;
    VolumeKey volume{thread.tenant, thread.user, scope == Scope::kThread ? thread.id : "",
                     std::string(path)};
    mounts.push_back(std::make_unique<VolumeMount>(std::move(volume), in_shell, store, disk));
  }
  return mounts;
}

Status CheckInStandardMount(std::string_view path) {
  std::vector<std::string_view> known;
  for (const MountRule& rule : kStandardMounts) {
    if (IsBelow(path, rule.path)) return OkStatus();
    known.push_back(rule.path);
  }
  return InvalidArgument("{} is not under {}", path, fmt::join(known, " or "));
}

}  // namespace deft::agent
