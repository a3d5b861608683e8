#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>

#include "tests/fuzz/fuzz.h"

namespace deft {

// Whether `path` has one spelling, and names something inside the folder that it is joined to. The
// standard library judges that, so that Deft's code is not compared with itself.
inline bool IsSafePath(std::string_view path) {
  const std::filesystem::path parsed(path);
  const std::filesystem::path joined = (std::filesystem::path("/top") / parsed).lexically_normal();
  return IsPrintable(path) && path.size() <= 1024 && joined.has_filename() &&
         joined.native() == "/top/" + std::string(path) &&
         std::ranges::all_of(parsed, [](const auto& name) { return name.native().size() <= 255; });
}

}  // namespace deft
