#pragma once

#include <utility>

#include "common/base/scratch.h"

namespace deft::sandbox {

// The folder for all of one service's files. It is removed with this object, or after a crash by
// the next service to start beside it.
class ServiceRoot {
 public:
  static StatusOr<ServiceRoot> Create(const fs::path& parent);

  const fs::path& path() const { return folder_.path(); }

 private:
  ServiceRoot(Descriptor lock, ScratchFolder folder)
      : lock_(std::move(lock)), folder_(std::move(folder)) {}

  Descriptor lock_;
  ScratchFolder folder_;
};

}  // namespace deft::sandbox
