// What the fuzz targets share. A target states its properties with CHECK.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <random>
#include <string_view>
#include <vector>

#include "common/base/status.h"
#include "common/base/text.h"

// Defines libFuzzer's entry point, which gives each input to `check` as a std::string_view.
#define DEFT_FUZZ(check)                                                    \
  extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) { \
    (check)(std::string_view(reinterpret_cast<const char*>(data), size));   \
    return 0;                                                               \
  }

namespace deft {

inline bool IsPrintable(std::string_view text) {
  return !FindInvalidUtf8(text) && !HasControlCharacter(text);
}

// Whether it is an error whose cause can go in a gRPC status, a log or a terminal as it is.
inline bool IsClearRefusal(const Status& status) {
  return !status.ok() && !status.message().empty() && IsPrintable(MessageOf(status));
}

// `bytes` in short pieces, some of them empty. The same bytes are always cut in the same places.
inline std::vector<std::string_view> Cut(std::string_view bytes) {
  std::minstd_rand random(std::hash<std::string_view>()(bytes));
  const size_t longest = 1 + random() % 32;
  std::vector<std::string_view> pieces;
  while (!bytes.empty()) {
    pieces.push_back(bytes.substr(0, random() % (longest + 1)));
    bytes.remove_prefix(pieces.back().size());
  }
  return pieces;
}

}  // namespace deft
