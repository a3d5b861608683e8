#include "cli/dev/ports.h"

#include <netinet/in.h>
#include <sys/socket.h>

namespace deft::cli {

StatusOr<std::string> Ports::Settle(v1::ServerConfig& server, int default_port) {
  std::string& address = *server.mutable_listen();
  if (address.empty()) address = fmt::format("127.0.0.1:{}", default_port);
  if (!address.ends_with(":0")) return address;

  // Linux lets the service bind it too, since both ask to reuse it and this socket never listens.
  const Descriptor& held = held_.emplace_back(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int yes = 1;
  sockaddr_in bound{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(bound);
  auto* generic = reinterpret_cast<sockaddr*>(&bound);
  if (setsockopt(held.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes)) != 0 ||
      bind(held.get(), generic, size) != 0 || getsockname(held.get(), generic, &size) != 0) {
    return ErrnoStatus("cannot find a free port");
  }
  address.replace(address.size() - 1, 1, std::to_string(ntohs(bound.sin_port)));
  return address;
}

}  // namespace deft::cli
