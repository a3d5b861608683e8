#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <absl/strings/escaping.h>

#include "common/base/status.h"

namespace deft {

// Which part of a sorted list a caller wants.
struct PageRequest {
  // INVALID_ARGUMENT: the size is negative, or the token is not one of ours.
  static StatusOr<PageRequest> Parse(int32_t page_size, const std::string& page_token) {
    if (page_size < 0) return InvalidArgument("page_size is negative");
    PageRequest page{.size = page_size == 0 ? 100 : std::min<size_t>(page_size, 1000)};
    if (!absl::WebSafeBase64Unescape(page_token, &page.after) ||
        page.after.find('\0') != std::string::npos) {
      return InvalidArgument("page_token is not one that this service gave out");
    }
    return page;
  }

  // How many items to fetch: one more than a page, to learn whether another follows.
  size_t limit() const { return size + 1; }

  // Cuts `items` to one page, and returns the token of the next, or "" if there is none.
  template <typename Item, typename PositionOf>
  std::string Cut(std::vector<Item>& items, PositionOf position_of) const {
    if (items.size() <= size) return "";
    items.resize(size);
    return TokenFor(std::invoke(position_of, items.back()));
  }

  static std::string TokenFor(const std::string& position) {
    return absl::WebSafeBase64Escape(position);
  }

  size_t size = 0;
  // The position of the last item already seen. It only ever narrows what the caller may see.
  std::string after;
};

}  // namespace deft
