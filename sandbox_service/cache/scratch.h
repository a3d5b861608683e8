// Folders that the service can afford to lose.
#pragma once

#include <string_view>
#include <utility>

#include "common/base/host_file.h"
#include "common/base/status.h"

namespace deft::sandbox {

// Removes a folder whatever a command did to it: at any depth, with any permissions, and without
// following links. Nothing else may be changing it.
Status RemoveFolder(const fs::path& folder);

// A new, private folder, which is removed with this object.
class ScratchFolder {
 public:
  static StatusOr<ScratchFolder> Create(const fs::path& parent, std::string_view prefix);

  // The folder for all of one service's files. Also removes those of any service that crashed.
  static StatusOr<ScratchFolder> CreateServiceRoot(const fs::path& parent);

  ScratchFolder(ScratchFolder&& other) noexcept
      : path_(std::exchange(other.path_, {})), lock_(std::move(other.lock_)) {}
  ~ScratchFolder();

  const fs::path& path() const { return path_; }

 private:
  explicit ScratchFolder(fs::path path) : path_(std::move(path)) {}

  fs::path path_;
  Descriptor lock_;  // Of a service's root, for as long as the service lives.
};

}  // namespace deft::sandbox
