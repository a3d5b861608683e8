#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "common/base/host_file.h"
#include "deft/v1/config.pb.h"
#include "sandbox_service/grants/address_rule.h"
#include "sandbox_service/grants/domain.h"

namespace deft::sandbox {

// What holds for every command's proxy.
struct NetworkRules {
  static StatusOr<NetworkRules> Load(const v1::SandboxConfig& config);

  AddressRule addresses;
  std::map<std::string, Address> hosts;
};

// One command's only way out: an HTTP proxy, with CONNECT, on a thread of its own. It resolves a
// name only if that is among `domains`, and connects to the very addresses that it has checked.
class Proxy {
 public:
  Proxy(Descriptor listener, const NetworkRules& rules, std::set<Domain> domains);
  ~Proxy();

  // Closes every connection, and returns what the command asked for.
  std::vector<v1::Connection> Stop();

 private:
  class Server;

  std::unique_ptr<Server> server_;
};

}  // namespace deft::sandbox
