#include "cli/client.h"

#include "common/base/process.h"
#include "common/base/text.h"
#include "common/config/config_file.h"
#include "common/rpc/status.h"

namespace deft::cli {

fs::path DeftDir() {
  const std::string folder = Environment("DEFT_DIR");
  return fs::absolute(folder.empty() ? ".deft" : folder).lexically_normal();
}

fs::path ClientConfigPath() { return DeftDir() / "client.yaml"; }

StatusOr<v1::ClientConfig> LoadClientConfig() {
  v1::ClientConfig config;
  const Status loaded = LoadConfigFile(ClientConfigPath(), config);
  if (absl::IsNotFound(loaded)) {
    return NotFound("there is no {}: start `deft dev`, or set DEFT_DIR to the folder that has one",
                    ClientConfigPath().string());
  }
  RETURN_IF_ERROR(loaded);
  const std::string override = Environment("DEFT_TOKEN");
  config.set_token(std::string(Trim(override.empty() ? config.token() : override)));
  // gRPC aborts the process over a header that is not printable ASCII.
  if (EscapeControls(config.token()).size() != CountCharacters(config.token())) {
    return InvalidArgument("the token holds characters that no token has");
  }
  return config;
}

Status Explain(const grpc::Status& status, const v1::Endpoint& endpoint) {
  if (status.error_message().starts_with("failed to connect") ||
      status.error_message().starts_with("connections to all backends failing")) {
    return Unavailable(
        "cannot reach {}; is `deft dev` or that service running{}? ({})", endpoint.address(),
        endpoint.tls_ca_file().empty() ? "" : ", and do its TLS files go with client.yaml's",
        status.error_message());
  }
  return FromGrpc(status);
}

}  // namespace deft::cli
