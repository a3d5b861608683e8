deft_library(deft_common
  SOURCES
    async/notifier.cc async/task.cc async/workers.cc
    attest/index.cc attest/receipt.cc attest/release.cc attest/statement.cc
    auth/token.cc
    base/host_file.cc base/json.cc base/log.cc base/process.cc base/proto.cc base/status.cc
    base/text.cc base/yaml.cc
    clients/registry_client.cc clients/sandbox_client.cc
    config/config_file.cc config/config_writer.cc
    crypto/digest.cc crypto/keys.cc
    files/path.cc files/tree.cc
    rpc/channel.cc rpc/service_main.cc
    skill/bundle.cc skill/diagnostic.cc skill/folder.cc skill/frontmatter.cc
    skill/frontmatter_syntax.cc skill/manifest.cc skill/pack.cc skill/version.cc
    storage/database.cc
  LINK
    deft_proto Boost::json gRPC::grpc++_reflection ICU::uc OpenSSL::Crypto PkgConfig::jwt
    PkgConfig::libre2 RocksDB::rocksdb-shared yaml-cpp)
target_link_libraries(deft_common PRIVATE CLI11::CLI11 spdlog::spdlog)
