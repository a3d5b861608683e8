#include "common/rpc/tls.h"

#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/security/tls_credentials_options.h>

#include "common/crypto/certificates.h"

namespace deft {
namespace {

namespace tls = grpc::experimental;

constexpr unsigned kReloadSeconds = 2;

// Either `certificate` and `key`, or `authorities`, may be empty.
Status Watch(const std::string& certificate, const std::string& key, const std::string& authorities,
             tls::TlsCredentialsOptions& options) {
  if (!certificate.empty() || !key.empty()) {
    RETURN_IF_ERROR(CheckCertificate(certificate, key));
    options.watch_identity_key_cert_pairs();
  }
  if (!authorities.empty()) {
    RETURN_IF_ERROR(CheckAuthorities(authorities));
    options.watch_root_certs();
  }
  options.set_certificate_provider(std::make_shared<tls::FileWatcherCertificateProvider>(
      key, certificate, authorities, kReloadSeconds));
  return OkStatus();
}

}  // namespace

StatusOr<std::shared_ptr<grpc::ServerCredentials>> CredentialsFor(const v1::ServerConfig& server) {
  const std::string& clients = server.tls_client_ca_file();
  if (server.tls_certificate_file().empty() && server.tls_key_file().empty()) {
    if (clients.empty()) return grpc::InsecureServerCredentials();
    return InvalidArgument("tls_client_ca_file needs tls_certificate_file and tls_key_file");
  }
  tls::TlsServerCredentialsOptions options(nullptr);
  RETURN_IF_ERROR(Watch(server.tls_certificate_file(), server.tls_key_file(), clients, options));
  options.set_cert_request_type(clients.empty()
                                    ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                                    : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  return tls::TlsServerCredentials(options);
}

StatusOr<std::shared_ptr<grpc::ChannelCredentials>> CredentialsFor(const v1::Endpoint& endpoint) {
  if (endpoint.tls_ca_file().empty()) {
    if ((endpoint.tls_certificate_file() + endpoint.tls_key_file() + endpoint.tls_server_name())
            .empty())
      return grpc::InsecureChannelCredentials();
    return InvalidArgument("its other TLS settings need tls_ca_file");
  }
  tls::TlsChannelCredentialsOptions options;
  RETURN_IF_ERROR(Watch(endpoint.tls_certificate_file(), endpoint.tls_key_file(),
                        endpoint.tls_ca_file(), options));
  return tls::TlsCredentials(options);
}

}  // namespace deft
