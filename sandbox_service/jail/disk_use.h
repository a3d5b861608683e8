#pragma once

#include <algorithm>
#include <cstdint>

#include "common/base/host_file.h"

namespace deft::sandbox {

// What a file, folder or link of this size is counted as: whole blocks, and at least one.
constexpr uint64_t OnDisk(uint64_t bytes) {
  constexpr uint64_t kBlock = 4096;
  return std::max(kBlock, (bytes + kBlock - 1) / kBlock * kBlock);
}

// Whether what is in `folder` takes no more than `room`, from which it is taken away. A command may
// be changing the folder: this follows no link, and what the command hides does not fit.
bool FitsIn(const fs::path& folder, uint64_t& room);

}  // namespace deft::sandbox
