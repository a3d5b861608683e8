// What a jail holds. Whatever is not granted here, a command does not have.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/base/host_file.h"
#include "common/base/status.h"

namespace deft::sandbox {

// A host folder, as the command sees it.
struct Bind {
  fs::path source;
  std::string target;
  bool writable = false;
};

// The read-only root that every jail starts from: this machine's /usr, and an /etc of our own.
class Runtime {
 public:
  static constexpr std::string_view kName = "host";

  // Writes the files of /etc into `scratch`, which must outlive every jail.
  static StatusOr<Runtime> Create(const fs::path& scratch);

  // Whether the jail has a folder of its own at `path`, so that no mount may go there.
  static bool Occupies(std::string_view path);

  // Whether every command can read `host_path`.
  static bool Exposes(const fs::path& host_path);

  // bubblewrap's options for a jail with this root and these binds.
  std::vector<std::string> JailOptions(const std::vector<Bind>& binds) const;

 private:
  std::vector<std::string> root_options_;
};

}  // namespace deft::sandbox
