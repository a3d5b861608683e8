#include <algorithm>
#include <thread>
#include <utility>

#include <absl/cleanup/cleanup.h>
#include <absl/time/clock.h>

#include "agent_service/assembly/agents.h"
#include "agent_service/rpc/agent_service.h"
#include "agent_service/store/rocks_store.h"
#include "common/base/proto.h"
#include "common/rpc/service_main.h"

namespace deft::agent {
namespace {

// These mostly wait for the disk, and the more of them wait together, the more share one sync.
constexpr size_t kDiskThreads = 8;

// Prints a line of JSON for each model.
Status CheckModels(const PeerChecks& peer_checks, Workers& tasks) {
  const std::vector<v1::Check> checks = tasks.BlockOn(peer_checks.CheckModels({}));
  tasks.Join();
  Status all;
  for (const v1::Check& check : checks) {
    fmt::print("{}\n", ToJson(check, JsonStyle::kListing));
    if (check.verdict() == v1::VERDICT_FAILED) all.Update(Unavailable("{}", check.found()));
  }
  return all;
}

Status RunService(const Launch& launch) {
  const v1::AgentServiceConfig& config = launch.config.agent_service();
  RETURN_IF_ERROR(RequireSetting(config.data_dir(), "agent_service.data_dir"));
  ASSIGN_OR_RETURN(const Listener listener, Listener::Create(config.server(), kAgentPort));
  ASSIGN_OR_RETURN(const auto tokens, TokenVerifier::Create(launch.config.auth(), kAgentName));

  Workers disk(kDiskThreads);
  Workers bulk(kDiskThreads);
  Workers tasks(std::clamp(std::thread::hardware_concurrency(), 2U, 16U));
  HttpClient http(tasks.NewStrand());
  ASSIGN_OR_RETURN(const Peers peers,
                   Peers::Create(launch.config, launch.config_folder, http, tasks));
  ASSIGN_OR_RETURN(Agents agents, AssembleAgents(launch.config, launch.config_folder, peers));
  const PeerChecks peer_checks(launch.config, peers, http);
  if (launch.check_only) return CheckModels(peer_checks, tasks);
  ASSIGN_OR_RETURN(const std::unique_ptr<Store> store, OpenRocksStore(config.data_dir()));
  Feed feed;
  const RunServices services{*store, disk, bulk, feed};
  Runner runner(services, tasks, std::move(agents));
  Consolidator consolidator(services, runner, launch.config);
  AgentService service(launch.config, services, runner, consolidator, peer_checks,
                       Dispatcher(tasks, *tokens));
  const auto drain = [&](absl::Time deadline) {
    consolidator.StopTimers();
    runner.Drain(deadline);
  };
  const absl::Cleanup join_before_anything_is_destroyed = [&] {
    drain(absl::Now());
    for (const auto& [name, server] : peers.mcp_servers) server->Close();
    tasks.Join();
  };

  RETURN_IF_ERROR(tasks.BlockOn(runner.Recover()));
  consolidator.StartTimers(tasks);
  return Serve(launch, listener, service, v1::AgentService::service_full_name(), drain);
}

}  // namespace
}  // namespace deft::agent

int main(int argc, char** argv) {
  return deft::ServiceMain(argc, argv, deft::kAgentName,
                           "Runs agents, and keeps their threads and files.",
                           deft::agent::RunService);
}
