#pragma once

#include <optional>
#include <string>

#include "common/base/scratch.h"
#include "deft/v1/attestation.pb.h"

namespace deft::cli {

// What is to be published, as a folder on this machine.
struct Intake {
  // `source` is a folder, a SKILL.md, an archive or a git URL. With a `ref`, a folder is a git
  // repository. `subfolder` may be empty.
  static StatusOr<Intake> Open(const std::string& source, const std::string& ref,
                               const std::string& subfolder);

  // These take a skill's folder. Its name is empty if it is the top of an archive or a repository.
  v1::Origin OriginOf(const fs::path& folder) const;
  std::string NameOf(const fs::path& folder) const;
  std::string LabelOf(const fs::path& folder) const;

  fs::path path;
  v1::Origin origin;
  std::optional<ScratchFolder> scratch;  // None for a folder that was there already.
};

}  // namespace deft::cli
