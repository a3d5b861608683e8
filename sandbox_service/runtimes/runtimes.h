#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/base/mutex.h"
#include "common/base/status.h"
#include "deft/v1/sandbox.pb.h"
#include "sandbox_service/jail/jail.h"

namespace deft::sandbox {

// The configuration's runtimes, the default one first and the others by name.
StatusOr<std::vector<Runtime>> LoadRuntimes(const v1::SandboxConfig& config,
                                            const fs::path& scratch);

// The runtimes, and what each holds. Thread-safe.
class Runtimes {
 public:
  Runtimes(std::vector<Runtime> all, const Jailer& jailer)
      : all_(std::move(all)), jailer_(jailer) {}

  const std::vector<Runtime>& all() const { return all_; }

  // INVALID_ARGUMENT: there is none of that name.
  StatusOr<const Runtime*> Find(const std::string& name) const;

  // Runs a command in each, under `limits`.
  Status Probe(const v1::Limits& limits) const;

  // It is taken when it is first asked for, and kept.
  StatusOr<const v1::RuntimeInventory*> InventoryOf(const Runtime& runtime);

 private:
  const std::vector<Runtime> all_;
  const Jailer& jailer_;
  Mutex mutex_;
  std::map<std::string, v1::RuntimeInventory> inventories_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace deft::sandbox
