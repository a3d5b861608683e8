#include "common/rpc/service_main.h"

#include <arpa/inet.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <memory>

#include <CLI/CLI.hpp>
#include <absl/synchronization/mutex.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>
#include <re2/re2.h>

#include "common/base/limits.h"
#include "common/base/log.h"
#include "common/base/process.h"
#include "common/base/proto.h"
#include "common/base/text.h"
#include "common/config/config_file.h"
#include "grpc/health/v1/health.pb.h"

namespace deft {
namespace {

sigset_t StopSignals() { return SignalSet({SIGTERM, SIGINT}); }

void PrepareProcess() {
  BlockSignals(StopSignals());
  CHECK(std::signal(SIGPIPE, SIG_IGN) != SIG_ERR);

  // Every waiting run holds a connection to its model.
  rlimit files{};
  CHECK(getrlimit(RLIMIT_NOFILE, &files) == 0);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);

  // Debian builds Abseil with this debugging aid on, which makes every gRPC lock take a global one.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
}

bool IsLoopback(const std::string& host) {
  in_addr address{};
  if (inet_pton(AF_INET, host.c_str(), &address) == 1) return ntohl(address.s_addr) >> 24U == 127;
  return host == "localhost" || host == "[::1]";
}

std::shared_ptr<grpc::ServerCredentials> CredentialsOf(const Listener& listener) {
  if (listener.key_pem.empty()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions tls;
  tls.pem_key_cert_pairs.push_back({listener.key_pem, listener.certificate_pem});
  return grpc::SslServerCredentials(tls);
}

void WaitForStopSignal(int parent_pid) {
  if (parent_pid != 0) {
    // Set only now, because giving up root clears it.
    CHECK(prctl(PR_SET_PDEATHSIG, SIGTERM) == 0);
    if (getppid() != parent_pid) return;
  }
  AwaitSignal(StopSignals());
}

}  // namespace

int ServiceMain(int argc, char** argv, std::string_view name, std::string_view summary,
                const std::function<Status(const Launch&)>& run) {
  CLI::App app{std::string(summary), std::string(name)};
  std::string config_path;
  bool exit_with_parent = false;
  app.set_version_flag("--version", fmt::format("{} {}", name, DEFT_VERSION));
  app.add_option("--config", config_path, "The YAML configuration")->required()->type_name("FILE");
  app.add_flag("--exit-with-parent", exit_with_parent,
               "Drain and exit when the process that started this one ends");
  bool check_only = false;
  app.add_flag("--check", check_only, "Check the configuration, try any models, and exit");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  PrepareProcess();
  StartLog(std::string(name));
  Launch launch{.config_folder = fs::absolute(config_path).parent_path(),
                .parent_pid = exit_with_parent ? getppid() : 0,
                .check_only = check_only};
  Status status = LoadConfigFile(config_path, launch.config);
  if (status.ok()) status = run(launch);
  if (!status.ok()) Log(LogLevel::kError, "{}", MessageOf(status));
  return status.ok() ? 0 : 1;
}

Status RequireSetting(std::string_view value, std::string_view key) {
  return value.empty() ? InvalidArgument("the configuration must set {}", key) : OkStatus();
}

StatusOr<Listener> Listener::Create(const v1::ServerConfig& config, int default_port) {
  Listener listener{.host = "127.0.0.1",
                    .port = default_port,
                    .drain_timeout = DurationOr(config.drain_timeout(), absl::Seconds(25))};
  if (!config.listen().empty() &&
      (!RE2::FullMatch(config.listen(), R"((.+):(\d{1,5}))", &listener.host, &listener.port) ||
       listener.port > 65535)) {
    return InvalidArgument("server.listen must be HOST:PORT, not {}", Quote(config.listen()));
  }
  if (!config.tls_certificate_file().empty() || !config.tls_key_file().empty()) {
    RETURN_IF_ERROR(RequireSetting(config.tls_certificate_file(), "server.tls_certificate_file"));
    RETURN_IF_ERROR(RequireSetting(config.tls_key_file(), "server.tls_key_file"));
    ASSIGN_OR_RETURN(listener.certificate_pem, ReadHostFile(config.tls_certificate_file(), kMiB));
    ASSIGN_OR_RETURN(listener.key_pem, ReadHostFile(config.tls_key_file(), kMiB));
    if (listener.key_pem.empty()) return InvalidArgument("{} is empty", config.tls_key_file());
  } else if (!IsLoopback(listener.host) && !config.mesh_provides_tls()) {
    return InvalidArgument(
        "refusing to listen on {} without TLS: set server.tls_certificate_file and "
        "server.tls_key_file, or server.mesh_provides_tls",
        config.listen());
  }
  return listener;
}

Status Serve(const Launch& launch, const Listener& listener, grpc::Service& service,
             std::string_view service_name, const std::function<void(absl::Time)>& drain) {
  grpc::EnableDefaultHealthCheckService(true);
  // gRPC serves health checks without their schema, which reflection, and so grpcurl, needs.
  google::protobuf::LinkMessageReflection<grpc::health::v1::HealthCheckRequest>();
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  int port = 0;
  const std::string address = fmt::format("{}:{}", listener.host, listener.port);
  builder.AddListeningPort(address, CredentialsOf(listener), &port);
  // Otherwise a second instance would silently share the port with the first.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // Cancels the calls of a client whose machine has gone, and lets clients check on this one.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 10'000);
  builder.RegisterService(&service);
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr) {
    return Unavailable("cannot listen on {}: {}", address,
                       listener.key_pem.empty()
                           ? "the port is taken, or the host is not this one"
                           : "the port is taken, or the TLS files are not valid");
  }
  server->GetHealthCheckService()->SetServingStatus(std::string(service_name), true);
  fmt::print("listening on {}:{}\n", listener.host, port);
  if (std::fflush(stdout) != 0) Log(LogLevel::kWarning, "standard output is closed");

  WaitForStopSignal(launch.parent_pid);
  Log(LogLevel::kInfo, "draining");
  const absl::Time deadline = absl::Now() + listener.drain_timeout;
  server->GetHealthCheckService()->Shutdown();
  if (drain) drain(deadline);
  // Streams get a moment to deliver the end of whatever `drain` had to stop.
  server->Shutdown(absl::ToChronoTime(std::max(deadline, absl::Now() + absl::Seconds(1))));
  return OkStatus();
}

}  // namespace deft
