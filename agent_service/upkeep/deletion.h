#pragma once

#include <cstdint>
#include <stop_token>
#include <string>

#include "agent_service/runs/runner.h"

namespace deft::agent {

// Cancels the thread's runs, and deletes it if it exists.
//
// FAILED_PRECONDITION: a run has not stopped within 10 s.
Task<Status> DeleteWhenStopped(const RunServices& services, Runner& runner,
                               const ThreadKey& thread);

// As AgentService.DeleteUserData describes. Returns the number of threads.
Task<StatusOr<uint64_t>> DeleteUserData(const RunServices& services, Runner& runner,
                                        const Caller& caller, const std::string& user);

// Deletes the threads that are past their retention, and scrubs the store. Blocks.
Status CleanUp(const RunServices& services, const std::stop_token& stop);

}  // namespace deft::agent
