#pragma once

#include <string_view>

namespace deft {

// For C libraries.
inline const unsigned char* Bytes(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

}  // namespace deft
