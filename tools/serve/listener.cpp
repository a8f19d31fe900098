#include "tools/serve/listener.h"

#include <fmt/core.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <cstring>
#include <memory>
#include <stdexcept>
#include <thread>

namespace longreach::tools {
namespace {

void enable(const Descriptor& socket, int level, int option) {
  const int yes = 1;
  setsockopt(socket.get(), level, option, &yes, sizeof yes);
}

std::runtime_error cannot_listen(std::string_view where, int error) {
  return std::runtime_error(fmt::format("cannot listen on {}: {}.\nChoose another {}.", where,
                                        std::strerror(error), error == EADDRNOTAVAIL ? "--host" : "--port"));
}

}  // namespace

Listener::Listener(const std::string& host, int port) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found)) {
    throw std::runtime_error(fmt::format(
        "cannot find the host '{}': {}.\nGive --host an address of this machine, or 0.0.0.0 for all.", host,
        gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  // Of a name that has both, IPv4 is what every client can reach.
  const addrinfo* address = found;
  while (address != nullptr && address->ai_family != AF_INET) address = address->ai_next;
  if (address == nullptr) address = found;

  socket_ = Descriptor(socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (socket_) enable(socket_, SOL_SOCKET, SO_REUSEADDR);
  sockaddr_storage bound{};
  socklen_t size = sizeof bound;
  auto* name = reinterpret_cast<sockaddr*>(&bound);
  if (!socket_ || bind(socket_.get(), address->ai_addr, address->ai_addrlen) != 0 ||
      getsockname(socket_.get(), name, &size) != 0) {
    const int error = errno;
    throw cannot_listen(fmt::format("{} port {}", host, port), error);
  }
  char number[NI_MAXHOST] = "";
  char service[NI_MAXSERV] = "";
  getnameinfo(name, size, number, sizeof number, service, sizeof service, NI_NUMERICHOST | NI_NUMERICSERV);
  url_ = address->ai_family == AF_INET ? fmt::format("http://{}:{}", number, service)
                                       : fmt::format("http://[{}]:{}", number, service);
  loopback_ = url_.starts_with("http://127.") || url_.starts_with("http://[::1]");
}

void Listener::listen() {
  if (::listen(socket_.get(), SOMAXCONN) != 0) throw cannot_listen(url_, errno);
}

Descriptor Listener::accept(std::chrono::milliseconds patience) {
  pollfd request{socket_.get(), POLLIN, 0};
  if (poll(&request, 1, static_cast<int>(patience.count())) <= 0) return Descriptor();
  Descriptor client(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!client && errno == EMFILE) std::this_thread::sleep_for(patience);
  if (client) enable(client, IPPROTO_TCP, TCP_NODELAY);
  return client;
}

}  // namespace longreach::tools
