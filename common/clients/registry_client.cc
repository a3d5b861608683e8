#include "common/clients/registry_client.h"

#include <utility>

#include "common/rpc/channel.h"
#include "common/rpc/client_call.h"
#include "deft/v1/registry.grpc.pb.h"

namespace deft {
namespace {

constexpr absl::Duration kIndexTimeout = absl::Seconds(10);
constexpr absl::Duration kFetchTimeout = absl::Minutes(2);

}  // namespace

struct RegistryClient::Connection {
  std::string description;
  std::unique_ptr<v1::RegistryService::Stub> stub;
};

RegistryClient::RegistryClient(std::unique_ptr<Connection> connection, KeySet trusted)
    : connection_(std::move(connection)), trusted_(std::move(trusted)) {}

RegistryClient::~RegistryClient() = default;

StatusOr<std::unique_ptr<RegistryClient>> RegistryClient::Create(const v1::Endpoint& endpoint,
                                                                 const v1::TrustConfig& trust) {
  ASSIGN_OR_RETURN(const auto channel, Annotate(OpenChannel(endpoint), "the registry"));
  ASSIGN_OR_RETURN(KeySet trusted, LoadKeySet(trust.registry_key_files()));
  if (trusted.empty()) {
    return InvalidArgument("trust.registry_key_files is empty, so no skill could be verified");
  }
  auto connection = std::make_unique<Connection>(
      Connection{"the registry at " + endpoint.address(), v1::RegistryService::NewStub(channel)});
  return std::unique_ptr<RegistryClient>(
      new RegistryClient(std::move(connection), std::move(trusted)));
}

Task<StatusOr<std::shared_ptr<const FetchedIndex>>> RegistryClient::GetIndex(
    const CallOptions& options, const std::string& tenant, const std::string& name,
    std::shared_ptr<const FetchedIndex> known) const {
  CallContext context(options, kIndexTimeout);
  v1::GetIndexRequest request;
  request.set_namespace_(name);
  if (known) request.set_known_etag(known->etag);
  v1::GetIndexResponse response;
  const Status status = co_await AwaitCall([&](auto done) {
    connection_->stub->async()->GetIndex(context.get(), &request, &response, std::move(done));
  });
  CO_RETURN_IF_ERROR(Annotate(status, connection_->description));
  if (known && !response.has_index()) co_return known;

  CO_ASSIGN_OR_RETURN(VerifiedIndex index,
                      VerifiedIndex::Verify(response.index(), trusted_, tenant));
  if (index.statement().namespace_() != name) {
    co_return PermissionDenied("the index is refused: it is another namespace's");
  }
  co_return std::make_shared<const FetchedIndex>(FetchedIndex{std::move(index), response.etag()});
}

Task<StatusOr<VerifiedSkill>> RegistryClient::Fetch(const CallOptions& options,
                                                    const VerifiedIndex& index,
                                                    const std::string& name,
                                                    const std::string& version) const {
  CallContext context(options, kFetchTimeout);
  v1::FetchSkillRequest request;
  request.set_namespace_(index.statement().namespace_());
  request.set_name(name);
  request.set_version(version);
  ClientReadStream<v1::FetchSkillResponse> stream;
  connection_->stub->async()->FetchSkill(context.get(), &request, &stream);
  stream.Start();

  v1::Envelope envelope;
  BundleReceiver receiver;
  Status received;
  v1::FetchSkillResponse response;
  while (received.ok() && co_await stream.Read(response)) {
    if (response.has_release()) envelope = response.release();
    if (response.has_chunk()) received = receiver.Add(response.chunk());
  }
  if (!received.ok()) context.get()->TryCancel();
  const Status finished = co_await stream.Finish();
  if (received.ok()) CO_RETURN_IF_ERROR(Annotate(finished, connection_->description));

  StatusOr<SkillBundle> bundle = received.ok() ? std::move(receiver).Finish() : received;
  if (!bundle.ok())
    co_return PermissionDenied("its files are refused: {}", MessageOf(bundle.status()));
  CO_ASSIGN_OR_RETURN(VerifiedRelease release,
                      VerifiedRelease::Verify(std::move(envelope), trusted_));
  if (release.statement().name() != name || release.statement().version() != version) {
    co_return PermissionDenied("the release is refused: it is that of {}",
                               VersionName(release.statement()));
  }
  co_return VerifiedSkill::Verify(*std::move(bundle), std::move(release), index);
}

}  // namespace deft
