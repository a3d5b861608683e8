#pragma once

#include <cstdlib>
#include <memory>
#include <string>
#include <system_error>
#include <utility>

#include "common/base/host_file.h"

namespace deft::cli {

// A new private folder, which is removed with all that is in it.
class ScratchFolder {
 public:
  static StatusOr<std::unique_ptr<ScratchFolder>> Create(
      const fs::path& parent = fs::temp_directory_path()) {
    std::string name = parent / ".deft-XXXXXX";
    if (mkdtemp(name.data()) == nullptr)
      return ErrnoStatus("cannot make a folder in " + parent.string());
    return std::unique_ptr<ScratchFolder>(new ScratchFolder(fs::canonical(name)));
  }

  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code left_behind;
    fs::remove_all(path_, left_behind);
  }

  const fs::path& path() const { return path_; }

 private:
  explicit ScratchFolder(fs::path path) : path_(std::move(path)) {}

  fs::path path_;
};

}  // namespace deft::cli
