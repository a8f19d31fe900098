#include "tools/serve/server.h"

#include <system_error>

namespace longreach::tools {
namespace {

constexpr int kMostConnections = 512;

}  // namespace

Server::Server(Listener listener, Handler serve, Handler turn_away)
    : serve_(std::move(serve)),
      turn_away_(std::move(turn_away)),
      acceptor_(&Server::accept_all, this, std::move(listener)) {}

Server::~Server() { closing_ = Closing::kNow; }

void Server::drain() {
  closing_ = Closing::kWhenIdle;
  if (acceptor_.joinable()) acceptor_.join();
}

void Server::accept_all(Listener listener) {
  while (closing_ == Closing::kNo) {
    Descriptor socket = listener.accept(std::chrono::milliseconds(100));
    workers_.remove_if([](const Worker& worker) { return worker.done.load(); });
    if (!socket) continue;
    if (open_ >= kMostConnections) {
      handle(turn_away_, std::move(socket));
      continue;
    }
    Worker& worker = workers_.emplace_back();
    ++open_;
    try {
      worker.thread = std::jthread([this, &worker, client = std::move(socket)]() mutable {
        handle(serve_, std::move(client));
        --open_;
        worker.done = true;
      });
    } catch (
        const std::system_error&) {  // There are no more threads, and the client sees its connection close.
      --open_;
      worker.done = true;
    }
  }
}

void Server::handle(const Handler& handler, Descriptor socket) {
  Connection connection(std::move(socket), closing_);
  try {
    handler(connection);
  } catch (const ClientGone&) {  // NOLINT(bugprone-empty-catch)
    // There is nobody to tell.
  }
}

}  // namespace longreach::tools
