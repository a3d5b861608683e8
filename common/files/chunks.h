#pragma once

#include <string_view>
#include <vector>

#include "common/base/limits.h"

namespace deft {

// `bytes` in pieces that each fit in one message. Empty bytes are one empty piece.
inline std::vector<std::string_view> Chunks(std::string_view bytes) {
  std::vector<std::string_view> chunks;
  do {
    chunks.push_back(bytes.substr(0, kChunkBytes));
    bytes.remove_prefix(chunks.back().size());
  } while (!bytes.empty());
  return chunks;
}

}  // namespace deft
