// The text files of /proc and of cgroups.
#pragma once

#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>

#include "common/base/host_file.h"
#include "common/base/limits.h"
#include "common/base/text.h"

namespace deft::sandbox {

inline StatusOr<std::string> ReadKernelFile(const fs::path& path) {
  return ReadHostFile(path, kMiB);
}

// The number that `text` starts with, or 0.
inline uint64_t LeadingNumber(std::string_view text) {
  uint64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

// The number on the line whose first word is `key`, or 0.
inline uint64_t NumberAfter(std::string_view text, std::string_view key) {
  for (const std::string_view line : SplitLines(text)) {
    if (line.substr(0, line.find(' ')) == key) return LeadingNumber(Trim(line.substr(key.size())));
  }
  return 0;
}

// A path to what `opened` is, wherever that may be.
inline fs::path PathTo(const Descriptor& opened) {
  return fmt::format("/proc/self/fd/{}", opened.get());
}

}  // namespace deft::sandbox
