// Reads what one run did. agent.proto gives the contracts. Both may block.
#pragma once

#include <string>

#include "agent_service/store/store.h"
#include "common/auth/caller.h"
#include "deft/v1/agent.pb.h"

namespace deft::agent {

StatusOr<v1::ListRunEventsResponse> ReadRunEvents(Store& store, const Caller& caller,
                                                  const v1::ListRunEventsRequest& request);

// Storing each request would take room that grows with the square of a thread's length.
StatusOr<std::string> RebuildModelRequest(Store& store, const Caller& caller,
                                          const v1::GetModelRequestRequest& request);

}  // namespace deft::agent
