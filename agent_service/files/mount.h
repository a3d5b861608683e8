#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "agent_service/files/access_policy.h"
#include "agent_service/store/store.h"
#include "common/async/task.h"
#include "common/base/status.h"
#include "deft/v1/sandbox.pb.h"

namespace deft::agent {

// What the mounts hand over for one command.
struct Shipment {
  // A writable mount as the command will find it.
  struct Baseline {
    VolumeKey volume;
    std::map<std::string, v1::FileEntry> entries;  // By relative path.
    std::set<std::string> withheld;  // What the command may not read, and so does not get.
  };

  const AccessPolicy& policy;
  v1::Command command;
  // Trees, skill sets and indexes, by digest. Every other blob is in the store.
  std::map<std::string, std::shared_ptr<const std::string>> documents;
  std::vector<Baseline> baselines;
};

// One folder under the root of the agent's tree. Paths inside it are relative, and its files'
// contents are blobs in the store. Stat and List are thread-safe, and may block.
class Mount {
 public:
  virtual ~Mount() = default;

  // Such as "/workspace".
  virtual std::string_view path() const = 0;

  // Where writes go, or null if the mount is read-only.
  virtual const VolumeKey* volume() const = 0;

  virtual bool is_in_shell() const = 0;

  virtual StatusOr<std::optional<v1::FileEntry>> Stat(std::string_view relative) const = 0;

  // What is in `folder` ("" for the top), sorted by path.
  virtual StatusOr<std::vector<v1::FileEntry>> List(std::string_view folder,
                                                    bool recursive) const = 0;

  // Adds the mount, as it is now, to a command.
  virtual Task<Status> Ship(Shipment& shipment) const = 0;
};

}  // namespace deft::agent
