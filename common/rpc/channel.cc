#include "common/rpc/channel.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include "common/base/host_file.h"
#include "common/base/limits.h"

namespace deft {

StatusOr<std::shared_ptr<grpc::Channel>> OpenChannel(const v1::Endpoint& endpoint) {
  if (endpoint.address().empty()) return InvalidArgument("its address is not set");
  std::shared_ptr<grpc::ChannelCredentials> credentials = grpc::InsecureChannelCredentials();
  if (!endpoint.tls_ca_file().empty()) {
    grpc::SslCredentialsOptions tls;
    ASSIGN_OR_RETURN(tls.pem_root_certs, ReadHostFile(endpoint.tls_ca_file(), 4 * kMiB));
    credentials = grpc::SslCredentials(tls);
  }
  grpc::ChannelArguments arguments;
  // An index, or the receipt of a command that filled a mount, passes the default of 4 MiB.
  arguments.SetMaxReceiveMessageSize(256 * kMiB);
  // By default, a service that restarts can be ignored for two minutes.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  // A call can be silent for long, so only a ping shows that its peer's machine has gone.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // An http_proxy that is set for the model is not meant for calls between services.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return grpc::CreateCustomChannel(endpoint.address(), credentials, arguments);
}

void SetBearerToken(grpc::ClientContext& context, const std::string& token) {
  context.AddMetadata("authorization", "Bearer " + token);
}

}  // namespace deft
