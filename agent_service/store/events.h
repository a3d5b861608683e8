#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "agent_service/store/store.h"

namespace deft::agent {

// Visits the events after a sequence number, for as long as `visit` returns true. May block.
inline Status ForEachEvent(Store& store, const ThreadKey& thread, uint64_t after,
                           const std::function<bool(v1::Event&)>& visit) {
  while (true) {
    ASSIGN_OR_RETURN(std::vector<v1::Event> events, store.ReadEvents(thread, after));
    if (events.empty()) return OkStatus();
    after = events.back().sequence();
    if (!std::ranges::all_of(events, visit)) return OkStatus();
  }
}

}  // namespace deft::agent
