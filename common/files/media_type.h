#pragma once

#include <string_view>

namespace deft {

// By the extension alone, so that nothing outside a jail parses what a command wrote.
// "application/octet-stream" for one that is not known.
std::string_view MediaTypeOf(std::string_view path);

}  // namespace deft
